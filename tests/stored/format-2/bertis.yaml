flow: bertis
synthetic: {count: 60, length: 12}
cases: {test: 10, ranking: 40}
train: {size: tiny, steps: 20}
