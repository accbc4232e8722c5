title: The classes of Overruling in two dimensions
show: umap
methods: {DART + SCL: dart_scl}
tasks: [overruling]
