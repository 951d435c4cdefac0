//! The macro behind the enums that have a name in the dict form and a code in the stored format.

/// Defines the enum, and how it prints and parses. The enum must have a function `unknown`, which
/// gives the error for any other name. A variant's index is its stored code, so add new ones last.
macro_rules! named_enum {
    ($(#[$doc:meta])* pub enum $type:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $type {
            /// Every variant, by its code.
            #[allow(dead_code, reason = "not every such enum is stored")]
            pub(crate) const CODES: &'static [Self] = &[$(Self::$variant),*];

            /// The name in the dict form.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) fn parse(name: &str) -> Result<Self, $crate::error::Malformed> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Self::unknown(name.chars().take(80).collect())),
                }
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::error::Error;

            fn from_str(name: &str) -> Result<Self, $crate::error::Error> {
                Ok(Self::parse(name)?)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use named_enum;
