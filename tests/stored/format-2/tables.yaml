flow: ads
events:
  path: events.csv
  features: {placement: categorical}
  lookups: [{path: placements.csv, key: placement, features: {step: numeric}}]
more_events:
  again: {path: events.csv, features: {placement: categorical, price: numeric}}
as_of: 2024-03-16
segments: 3
recipe: {embedding: 16}
train: {size: tiny, steps: 20}
