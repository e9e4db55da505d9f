flow: ads
events:
  path: events.csv
  features: {placement: categorical, price: numeric, query: text}
users:
  path: users.csv
  features: {tier: categorical, joined: datetime}
as_of: 2024-03-16
questions:
  spend: {ask: sum, of: price, where: "placement <> 'search'", within: 3d}
backtests: 0
bots: {humans: {where: "placement = 'detail'"}, fpr: 0.2, unit: users}
recipe: {embedding: 16}
train: {size: tiny, steps: 20}
