title: Hard against soft prompts on Twitter complaints
extends: a_figure8
tasks: [tc, "tc 38,12"]
