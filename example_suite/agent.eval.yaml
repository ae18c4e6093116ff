# Talks to the agent in agent.py, turn by turn, and checks the tools that it calls. No judge is used.
target: agent:reply
metrics:
  tool_calls: {only: [refund]}          # just the refunds that each row expects ...
  tool_order: [look_up_order, refund]   # ... and none before the order is looked up
  max_tool_calls: 4
cases:
  - id: refund
    turns:
      - {user: I would like a refund., checks: {contains: order number}}
      - {user: It is 17., checks: {contains: $120}}
    expected_tools: [{name: refund, arguments: {order: 17}}]
  - id: sale-item
    turns:
      - My order is 23.
      - {user: Please refund it., checks: {contains: cannot be returned}}
    expected_tools: []
  - id: wrong-number
    turns: [Refund order 71., "Sorry, I meant 17."]
    expected_tools: [{name: refund, arguments: {order: 17}}]
