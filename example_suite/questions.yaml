- id: return-window
  question: How many days after delivery can items be returned?
  expected: Items can be returned within 30 days of delivery.
  relevant_ids: [returns-1]
- id: express-price
  question: What does express shipping cost?
  expected: Express shipping costs $15.
  relevant_ids: [shipping-2]
- id: warranty-length
  question: How long is the warranty on backpacks?
  expected: Backpacks have a warranty of 2 years.
  relevant_ids: [warranty-1]
- id: gift-cards
  question: Do gift cards expire?
  expected: Gift cards never expire.
  relevant_ids: [orders-2]
- id: cancelling
  question: Can an order be cancelled?
  expected: An order can be cancelled within 1 hour of being placed.
  relevant_ids: [orders-1]
- id: po-box
  question: Do you ship to a post office box?
  expected: We do not ship to post office boxes.
  relevant_ids: [shipping-3]
