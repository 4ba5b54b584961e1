http:
  provider:
    - { method: PUT, status: 200, body: { address: "orders.db.example.com:5432" } }
    - { method: DELETE, status: 404 }
