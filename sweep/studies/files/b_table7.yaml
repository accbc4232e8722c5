title: The words nearest to the virtual tokens
show: words
methods: {Continuous: continuous, Hybrid: hybrid}
tasks: [wcm]
set: {virtual_tokens: 10}
