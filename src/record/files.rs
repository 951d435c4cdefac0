//! Finds the texts in a scene that may be addresses of the app's files. Python reads the files.

use crate::Value;

const MAX_ADDRESS_BYTES: usize = 4096;

/// Adds each text in `value` that has the `prefix` in it, or begins with it as a relative address.
pub(super) fn find_addresses(value: &Value, prefix: Option<&str>, found: &mut Vec<String>) {
    let Some(absolute) = prefix else { return };
    match value {
        Value::String(_) if value.size() <= MAX_ADDRESS_BYTES => {
            let relative = absolute.trim_start_matches('/');
            let text = value.as_str().filter(|t| t.contains(absolute) || t.starts_with(relative));
            found.extend(text.map(String::from));
        }
        // A list that begins with a number is geometry, and may be long.
        Value::Array(items)
            if items.iter().next().is_some_and(|first| first.as_f64().is_none()) =>
        {
            items.iter().for_each(|item| find_addresses(&item, prefix, found));
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(_, item)| find_addresses(item, prefix, found));
        }
        _ => {}
    }
}
