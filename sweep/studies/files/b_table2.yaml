title: The discrete prompt
show: seeds
methods: {Discrete: discrete}
tasks: [wcm]
