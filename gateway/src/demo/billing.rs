//! The demo's billing server. Its tools have the nested arguments and the image that show off the console's forms, and
//! one of them needs approval. No money is real.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use maud::html;
use parking_lot::Mutex;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{CallToolResult, ContentBlock};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_INVOICES: usize = 100;

#[derive(Deserialize, JsonSchema)]
struct NewInvoice {
    customer: Customer,
    /// What was sold.
    items: Vec<InvoiceItem>,
}

#[derive(Deserialize, JsonSchema)]
struct Customer {
    /// The company's name.
    name: String,
    /// Where to send the invoice.
    email: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct InvoiceItem {
    product: String,
    /// In euros.
    #[schemars(range(min = 1))]
    price: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// The invoice's number, such as INV-1.
    invoice: String,
    /// In euros. Over 500, a finance lead must approve.
    #[schemars(range(min = 1))]
    amount: u32,
    reason: Option<RefundReason>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum RefundReason {
    Duplicate,
    Faulty,
    Goodwill,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Invoice {
    customer: String,
    /// What is left after refunds, in euros.
    total: u64,
}

#[derive(Serialize, JsonSchema)]
struct Invoices {
    invoices: IndexMap<String, Invoice>,
}

#[derive(Clone)]
pub struct Billing(Arc<Mutex<IndexMap<String, Invoice>>>);

impl Default for Billing {
    fn default() -> Billing {
        let invoice = |(number, total): (u32, u64)| {
            (format!("INV-{number}"), Invoice { customer: format!("Customer {number}"), total })
        };
        Billing(Arc::new(Mutex::new((1..).zip([4200, 1800, 9500, 3100]).map(invoice).collect())))
    }
}

#[tool_router]
impl Billing {
    #[tool(description = "Lists the invoices, with what each comes to.", annotations(read_only_hint = true))]
    fn invoices(&self) -> Json<Invoices> {
        Json(Invoices { invoices: self.0.lock().clone() })
    }

    #[tool(description = "Makes an invoice for a customer.", annotations(destructive_hint = false))]
    fn create_invoice(&self, Parameters(new): Parameters<NewInvoice>) -> Result<String, String> {
        let mut invoices = self.0.lock();
        if invoices.len() == MAX_INVOICES {
            return Err(format!("The demo keeps only {MAX_INVOICES} invoices."));
        }
        let number = format!("INV-{}", invoices.len() + 1);
        let total = new.items.iter().map(|item| u64::from(item.price)).sum();
        invoices.insert(number.clone(), Invoice { customer: format!("{:.100}", new.customer.name), total });
        let products: Vec<_> = new.items.into_iter().map(|item| item.product).collect();
        let recipient = new.customer.email.unwrap_or(new.customer.name);
        Ok(format!("{number} bills {recipient} {total} euros for {}.", products.join(", ")))
    }

    #[tool(description = "Pays a part of an invoice back.", annotations(destructive_hint = true))]
    fn refund(
        &self,
        Parameters(Refund { invoice: number, amount, reason }): Parameters<Refund>,
    ) -> Result<String, String> {
        let mut invoices = self.0.lock();
        let invoice =
            invoices.get_mut(&number).ok_or_else(|| format!("There is no invoice {number:.40}."))?;
        let left = invoice.total.checked_sub(amount.into());
        invoice.total = left.ok_or_else(|| format!("Only {} euros of {number} are left.", invoice.total))?;
        let reason = reason.map(|reason| format!(" ({reason:?})")).unwrap_or_default();
        Ok(format!("Refunded {amount} euros of {number}{reason}."))
    }

    #[tool(description = "Draws the invoices as a bar chart.", annotations(read_only_hint = true))]
    fn chart(&self) -> CallToolResult {
        let invoices = self.0.lock();
        let largest = invoices.values().map(|invoice| invoice.total).max().unwrap_or(0).max(1);
        let picture = html! {
            svg xmlns="http://www.w3.org/2000/svg" width="420" height=(invoices.len() * 32 + 24) font-family="sans-serif" font-size="13" {
                rect width="100%" height="100%" fill="#fff" {}
                @for (index, (number, invoice)) in invoices.iter().enumerate() {
                    text x="16" y=(index * 32 + 32) { (number) }
                    rect x="76" y=(index * 32 + 18) width=(320 * invoice.total / largest) height="20" rx="3" fill="#4c86e0" {}
                }
            }
        };
        CallToolResult::success(vec![ContentBlock::image(BASE64_STANDARD.encode(picture.0), "image/svg+xml")])
    }
}

#[tool_handler]
impl ServerHandler for Billing {}
