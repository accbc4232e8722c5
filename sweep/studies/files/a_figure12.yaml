title: The classes of Twitter complaints in two dimensions
extends: a_figure11
tasks: [tc]
