# Ta-Feng grocery purchases: who buys next month?
# docs/explanations/results.md says where the data comes from.
flow: ads
events:
  path: ../../shared/data/tafeng/events.parquet
  user: user_id
  time: time
  features:
    product_id: categorical
    subclass: categorical
    product_class: categorical
    department: categorical
    quantity: numeric
    cost: numeric
    sales_price: numeric
users:
  path: ../../shared/data/tafeng/users.parquet
  features: {age_group: categorical, pin_code: categorical}
as_of: 2001-02-01
labels:
  path: ../../shared/data/tafeng/labels.parquet
  columns: [label, label_class_5002, label_class_1303]
  fold: fold
models: [seqtab, sequence-mlm, sequence-gpt, sequence-tab-mlm]
