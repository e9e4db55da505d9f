# VEWS Wikipedia edits: blocked vandals stand in for bots.
# docs/explanations/results.md says where the data comes from.
# There is no table of attributes, and no common clock.
flow: ads
events:
  path: ../../shared/data/vews/events.parquet
  user: user_id
  time: time
  features: {page_id: categorical, namespace: categorical, own_page: numeric, page_title: text}
labels:
  path: ../../shared/data/vews/labels.parquet
  columns: [label]
  fold: fold
bots:
  humans: {label: label, value: 0}
  known_bots: {label: label, value: 1}
  fpr: 0.05
  unit: users
models: [seqtab, sequence-mlm, sequence-gpt, sequence-tab-mlm]
