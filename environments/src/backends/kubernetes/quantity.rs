//! Reads an amount of a resource as Kubernetes writes it, such as `500m`, `64Gi` or `1e3`.

use serde_json::Value;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Each suffix with its power of ten.
const DECIMAL_SUFFIXES: [(char, i32); 9] =
    [('n', -9), ('u', -6), ('m', -3), ('k', 3), ('M', 6), ('G', 9), ('T', 12), ('P', 15), ('E', 18)];

/// Returns the amount in the resource's own unit, or `None` if the value is no quantity.
pub(super) fn amount(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str().map(str::trim) else { return quantity.as_f64() };
    for (suffix, power) in BINARY_SUFFIXES.into_iter().zip(1..) {
        if let Some(number) = text.strip_suffix(suffix) {
            return Some(number.parse::<f64>().ok()? * 1_024_f64.powi(power));
        }
    }
    for (suffix, power) in DECIMAL_SUFFIXES {
        if let Some(number) = text.strip_suffix(suffix) {
            return format!("{number}e{power}").parse().ok();
        }
    }
    text.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_notation_is_read() {
        let quantities = [json!(2), json!("0.5"), json!("1500m"), json!("1.5Ki"), json!("2G"), json!("12E2")];
        assert_eq!(quantities.map(|quantity| amount(&quantity)), [2.0, 0.5, 1.5, 1_536.0, 2e9, 1_200.0].map(Some));
        assert_eq!([json!("lots"), json!("2GB"), json!(null)].map(|other| amount(&other)), [None; 3]);
    }
}
