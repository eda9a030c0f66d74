//! `order-desk.yaml`.

use super::*;

#[test]
fn one_tool_refunds_and_closes_an_order_once_the_user_agrees() {
    let shop = Mcp::new(LEGACY);
    shop.read_only("get_order", |call| call.text(json!({"paid": 50, "refunded": 20})));
    shop.tool("refund", |call| call.echo()).tool("close", |call| call.echo());
    let gateway = example("order-desk.yaml").env("SHOP_URL", &shop.url).serve();
    for era in ERAS {
        let client = gateway.prepare(era).token(&token("alice")).askable().connect();
        assert!(client.tool_names().contains(&"desk__close_order".into()));
        let params = json!({"name": "desk__close_order", "arguments": {"id": "A-7"}});
        let reply = client.converse("tools/call", params, |question| {
            assert_eq!(question["params"]["message"], "Refund 30 for order A-7?");
            json!({"action": "accept"})
        });
        assert_eq!(*reply.structured(), json!({"id": "A-7", "refunded": 30}));
        assert_eq!(client.call("shop__refund", "{}").error_code(), -32602);
    }
    let names: Vec<_> = shop.calls().iter().map(|call| call.json["params"]["name"].clone()).collect();
    assert_eq!(names, ["get_order", "refund", "close"].repeat(2));
}
