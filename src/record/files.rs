//! Finds the texts in a scene that may be addresses of the app's files. Python reads the files.

use crate::Value;

const MAX_ADDRESS_BYTES: usize = 4096;

/// Adds each text in `value` that has one of the `prefixes` in it.
pub(super) fn find_addresses(value: &Value, prefixes: &[String], found: &mut Vec<String>) {
    match value {
        _ if prefixes.is_empty() => {}
        Value::String(_) if value.size() <= MAX_ADDRESS_BYTES => {
            let text = value.as_str().filter(|text| prefixes.iter().any(|p| text.contains(p)));
            found.extend(text.map(String::from));
        }
        // A list that begins with a number is geometry, and may be long.
        Value::Array(items)
            if items.iter().next().is_some_and(|first| first.as_f64().is_none()) =>
        {
            items.iter().for_each(|item| find_addresses(&item, prefixes, found));
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(_, item)| find_addresses(item, prefixes, found));
        }
        _ => {}
    }
}
