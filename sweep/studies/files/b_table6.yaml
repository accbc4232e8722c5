title: The discrete prompt in three wordings
extends: b_table2
methods:
  Discrete: discrete
  A word less: {space: discrete, set: {template: "This is {mask} text. {text}"}}
  A word more: {space: discrete, set: {template: "This is a text about {mask}. {text}"}}
