flow: ads
events:
  path: events.csv
  features: {placement: categorical, price: numeric, query: text}
users:
  path: users.csv
  features: {tier: categorical, joined: datetime, photo: vector}
as_of: 2024-04-01
labels: {path: labels.csv, columns: [subscribed]}
bots: {humans: {label: human}, fpr: 0.2, unit: users}
models: [seqtab, sequence-tab-mlm]
recipe: {embedding: 16}
train: {size: tiny, steps: 20}
