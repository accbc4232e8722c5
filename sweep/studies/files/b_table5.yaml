title: Three wordings of the discrete prompt
extends: b_table6
show: templates
