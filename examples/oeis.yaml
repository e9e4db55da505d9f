# Integer sequences from the OEIS.
# docs/explanations/results.md says where the data comes from.
flow: bertis
sequences: {path: ../../shared/data/oeis/stripped.gz}
names: {path: ../../shared/data/oeis/names.gz}
sample: {path: ../../shared/data/oeis/random_sample.txt}
labels: {path: ../../shared/data/oeis/fact_labels.parquet, yes_from: 3}
