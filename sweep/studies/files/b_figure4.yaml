title: Dev curves of the discrete prompt
extends: b_table2
show: curves
