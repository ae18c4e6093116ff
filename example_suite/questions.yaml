- id: return-window
  question: How many days after delivery can items be returned?
  expected: Items can be returned within 30 days of delivery for a full refund.
  relevant_ids: [returns-1]
- id: express-price
  question: What does express shipping cost?
  expected: Express shipping costs $15.
  relevant_ids: [shipping-2]
- id: warranty-length
  question: How long is the warranty on backpacks?
  expected: Tents and backpacks have a warranty of 2 years against faults in materials and stitching.
  relevant_ids: [warranty-1]
- id: gift-cards
  question: Do gift cards expire?
  expected: Gift cards never expire.
  relevant_ids: [orders-2]
- id: cancelling
  question: Can an order be cancelled?
  expected: An order can be cancelled from the orders page within 1 hour of being placed.
  relevant_ids: [orders-1]
- id: po-box
  question: Do you ship to a post office box?
  expected: We do not ship to post office boxes.
  relevant_ids: [shipping-3]
# BM25 does not know that "money back" means a refund, so the evidence never arrives.
- id: money-back
  question: Can I get my money back?
  expected: Items can be returned within 30 days of delivery for a full refund.
  relevant_ids: [returns-1]
# The right passage is retrieved, in second place, but the bot answers from the first.
- id: refund-days
  question: How many days does a refund take?
  expected: Refunds are paid to the original payment method within 7 business days of the parcel reaching our warehouse.
  relevant_ids: [returns-3]
