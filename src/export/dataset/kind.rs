//! [`Kind`]: what a column holds, which must be the same in every episode.

use super::DatasetFormat;
use super::image::{Geometry, Image};
use crate::Dtype;
use crate::error::Result;
use crate::query::columns::types::Type;
use crate::query::table::episode::EpisodeColumn;

#[derive(Clone)]
pub(super) enum Kind {
    Image(Geometry),
    Values(Type),
}

fn describe(of: &Type) -> String {
    match of {
        Type::List(list) => {
            let len = list
                .fixed_len()
                .map_or(format!("{} to {}", list.shortest, list.longest), |len| len.to_string());
            format!("{len} x {}", describe(&list.item))
        }
        Type::Number(dtype) => dtype.to_string(),
        Type::Null => "null".into(),
        Type::Text => "text".into(),
        Type::Bytes => "bytes that are no JPEG or PNG".into(),
        Type::Object(members) => format!("a dict of {}", members.len()),
        Type::Scalar | Type::Any => "mixed types".into(),
    }
}

/// Whether the values have one shape. In Parquet, a list of points or of dicts may have any length.
fn is_steady(of: &Type, format: DatasetFormat) -> bool {
    match of {
        Type::List(list) => {
            let may_vary =
                format == DatasetFormat::Parquet && !matches!(list.item, Type::Number(_));
            (list.fixed_len().is_some() || may_vary) && is_steady(&list.item, format)
        }
        Type::Object(members) => members.iter().all(|(_, own)| is_steady(own, format)),
        _ => *of != Type::Any,
    }
}

impl Kind {
    /// The inner error says what is wrong with its first image.
    pub(super) fn of(column: &EpisodeColumn) -> Result<Result<Self, String>> {
        let of = column.of();
        if of.may_be_file()
            && let Some(image) = Image::of(&column.example()?)
        {
            return Ok(image.geometry().map(Self::Image));
        }
        let geometry = match (of, of.shape()) {
            (Type::List(list), (shape, Type::Number(dtype))) if list.is_tensor => {
                Option::from_iter(shape).and_then(|shape: Vec<_>| Geometry::of(*dtype, &shape))
            }
            _ => None,
        };
        Ok(Ok(geometry.map_or_else(|| Self::Values(of.clone()), Self::Image)))
    }

    /// Whether it is of pictures, which a video can hold.
    pub(super) fn is_camera(&self) -> bool {
        matches!(self, Self::Image(Geometry { dtype: Dtype::Uint8, .. }))
    }

    /// The type to read its cells as.
    pub(super) fn cells(&self) -> Type {
        if let Self::Values(of) = self { of.clone() } else { Type::Any }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Image(geometry) => geometry.to_string(),
            Self::Values(of) => describe(of),
        }
    }

    /// Makes it hold `next` too, or says why it cannot.
    pub(super) fn widen(&mut self, next: Self, format: DatasetFormat) -> Result<(), String> {
        let (before, own) = (self.describe(), next.describe());
        let is_same = match (&mut *self, &next) {
            (_, Self::Values(of)) if !is_steady(of, format) => {
                return Err(format!("its shape changes within the episode: it is {own}"));
            }
            (Self::Values(Type::Null), _) => {
                *self = next;
                true
            }
            (_, Self::Values(Type::Null)) => true,
            (Self::Image(ours), Self::Image(theirs)) => ours == theirs,
            (Self::Values(ours), Self::Values(theirs)) => {
                ours.widen(theirs);
                is_steady(ours, format)
            }
            _ => false,
        };
        is_same.then_some(()).ok_or_else(|| format!("its shape changes from {before} to {own}"))
    }
}
