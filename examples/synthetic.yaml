# The thesis's own experiment: its network on generated sequences. It needs no files.
flow: bertis
synthetic: {count: 10000}
models: [bertis-thesis]
