//! Recognising a large value by its address, and holding it without keeping it alive.

use std::sync::Arc;

use super::Value;
use super::array::{Array, Repr};
use super::blob_ref::{LARGE, LARGE_BULK};
use super::dtype::Dtype;
use super::object::Object;
use super::tensor::Tensor;
use super::text::Text;
use crate::collections::Str;

/// Tells a value in memory from all others, for as long as its [`WeakValue`] lives.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    address: usize,
    /// Tensors can share their bytes with each other, and with plain bytes.
    layout: Option<(Dtype, Box<[usize]>)>,
}

/// Gives a value back, unless all its other holders have dropped it.
pub(crate) type WeakValue = Box<dyn Fn() -> Option<Value> + Send + Sync>;

fn downgrade_with<T: ?Sized + Send + Sync + 'static>(
    shared: &Arc<T>,
    wrap: impl Fn(Arc<T>) -> Option<Value> + Send + Sync + 'static,
) -> WeakValue {
    let weak = Arc::downgrade(shared);
    Box::new(move || wrap(weak.upgrade()?))
}

impl Value {
    /// `None` if the value is plainly not large, or is a rope.
    #[inline]
    pub(crate) fn address(&self) -> Option<Address> {
        let of_bytes =
            |bytes: &[u8]| (bytes.len() >= LARGE_BULK / 2).then(|| bytes.as_ptr().addr());
        let (address, layout) = match self {
            Self::Bytes(bytes) => (of_bytes(bytes)?, None),
            Self::String(text) => (of_bytes(text.flat()?.as_bytes())?, None),
            Self::Tensor(t) => (of_bytes(t.data())?, Some((t.dtype(), t.shape().into()))),
            Self::Array(Array(Repr::Floats(floats))) if floats.len() >= LARGE / 16 => {
                (floats.as_ptr().addr(), None)
            }
            Self::Array(Array(Repr::Flat(flat))) if !flat.is_empty() => {
                (flat.as_ptr().addr(), None)
            }
            Self::Array(Array(Repr::Tree(tree))) => (Arc::as_ptr(tree).addr(), None),
            Self::Object(object) => (Arc::as_ptr(&object.0).addr(), None),
            _ => return None,
        };
        Some(Address { address, layout })
    }

    /// This succeeds for every value that has an [`address`](Self::address).
    pub(crate) fn downgrade(&self) -> Option<WeakValue> {
        let array = |repr| Some(Self::Array(Array(repr)));
        Some(match self {
            Self::Bytes(bytes) => downgrade_with(bytes, |bytes| Some(Self::Bytes(bytes))),
            Self::String(text) => downgrade_with(&Arc::<str>::from(text.flat()?.clone()), |text| {
                Some(Text::from_flat(Str::from(text)).into())
            }),
            Self::Tensor(tensor) => {
                let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
                downgrade_with(&tensor.shared_data(), move |data| {
                    Tensor::from_shared(dtype, &shape, data).ok().map(Self::Tensor)
                })
            }
            Self::Array(Array(repr)) => match repr {
                Repr::Floats(all) => downgrade_with(all, move |all| array(Repr::Floats(all))),
                Repr::Flat(all) => downgrade_with(all, move |all| array(Repr::Flat(all))),
                Repr::Tree(all) => downgrade_with(all, move |all| array(Repr::Tree(all))),
            },
            Self::Object(object) => downgrade_with(&object.0, |map| Some(Object(map).into())),
            _ => return None,
        })
    }
}
