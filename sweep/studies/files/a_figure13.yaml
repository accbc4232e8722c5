title: The classes of ADE in two dimensions
extends: a_figure11
tasks: [ade]
