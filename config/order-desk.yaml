# An order desk for agents. They search for tools in place of listing them, may write scripts of their own, and get one
# tool that does a task of several steps.
#
#   SHOP_URL=... JWT_ISSUER=... JWT_AUDIENCE=... JWT_SECRET=... trunkline serve -c config/order-desk.yaml

auth:
  jwt: {issuer: "${JWT_ISSUER}", audience: "${JWT_AUDIENCE}", secret: "${JWT_SECRET}"}

discovery: compact
always_list: [desk__*]
scripts: true

upstreams:
  shop:
    url: ${SHOP_URL}
    tools:
      # A model reaches these two only through the script below, which asks first.
      refund: {doors: [rest]}
      close: {doors: [rest]}
  desk:
    type: script
    tools:
      close_order:
        description: Refunds what is left of an order's payment, and closes the order.
        params:
          id: {type: string, required: true, description: "The order's number."}
        uses: [shop__get_order, shop__refund, shop__close]
        script: |
          const order = await tools.shop__get_order({id: input.id});
          const amount = order.paid - order.refunded;
          if (amount > 0) {
            await ask(`Refund ${amount} for order ${input.id}?`);
            await tools.shop__refund({id: input.id, amount});
          }
          await tools.shop__close({id: input.id});
          return {id: input.id, refunded: amount};
