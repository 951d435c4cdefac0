//! Arrays of one element type and any shape, held as bytes.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::dtype::Dtype;
use crate::error::{Malformed, Result};
use crate::limits::{MAX_DIMENSIONS, MAX_TENSOR_BYTES, too_many_dimensions};

/// An image, a point cloud or any other block of numbers: a [`Dtype`], a shape, and little-endian
/// bytes in C order. Clones share the bytes.
///
/// Two tensors are equal if all three are, bit for bit.
///
/// ```
/// use scenelog::{Dtype, Tensor, Value};
///
/// let data = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0].map(f32::to_le_bytes).concat();
/// let points = Tensor::new(Dtype::Float32, &[2, 3], data)?;
/// assert_eq!(points.shape(), [2, 3]);
/// assert_eq!(points.elements().last(), Some(Value::from(6.0)));
/// # Ok::<(), scenelog::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor(Arc<Parts>);

#[derive(PartialEq, Eq, Hash)]
struct Parts {
    dtype: Dtype,
    shape: SmallVec<[usize; 2]>,
    data: Data,
}

/// A pose's seven floats.
const INLINE_WORDS: usize = 7;

/// Bytes that fit are always inline, so that a sensor's sample is one allocation.
#[derive(PartialEq, Eq, Hash)]
enum Data {
    /// Their number, and words that keep them aligned for numpy.
    Inline(u8, [u64; INLINE_WORDS]),
    Shared(Arc<[u8]>),
}

impl Data {
    fn inline(bytes: &[u8]) -> Option<Self> {
        let mut words = [0; INLINE_WORDS];
        bytemuck::cast_slice_mut(&mut words).get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(Self::Inline(bytes.len() as u8, words))
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Inline(len, words) => &bytemuck::cast_slice(words)[..usize::from(*len)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Tensor {
    /// A tensor of these bytes. An `Arc<[u8]>` is shared, and anything else is copied. An empty
    /// shape means one element.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if `data` is not as long as the dtype and the shape
    /// say, a `bool` is neither 0 nor 1, or the shape has more than 32 dimensions or spans 2 GiB.
    pub fn new(dtype: Dtype, shape: &[usize], data: impl Into<Arc<[u8]>>) -> Result<Self> {
        Ok(Self::from_shared(dtype, shape, data.into())?)
    }

    pub(crate) fn from_shared(
        dtype: Dtype,
        shape: &[usize],
        data: Arc<[u8]>,
    ) -> Result<Self, Malformed> {
        Self::checked(dtype, shape, Data::inline(&data).unwrap_or(Data::Shared(data)))
    }

    /// As [`new`](Self::new), but quicker for a few bytes.
    #[doc(hidden)] // For the Python package; not part of the API.
    pub fn copy_of(dtype: Dtype, shape: &[usize], data: &[u8]) -> Result<Self, Malformed> {
        Self::checked(dtype, shape, Data::inline(data).unwrap_or_else(|| Data::Shared(data.into())))
    }

    fn checked(dtype: Dtype, shape: &[usize], held: Data) -> Result<Self, Malformed> {
        let data = held.bytes();
        let (expected, found) = (byte_len(dtype, shape)?, data.len());
        if found != expected {
            let cause = format!(
                "a {dtype} tensor of shape {shape:?} takes {expected} bytes, found {found}"
            );
            return Err(Malformed::new("data", cause));
        }
        if dtype == Dtype::Bool && data.iter().fold(0, |bits, byte| bits | byte) > 1 {
            return Err(Malformed::new("data", "each byte of a bool tensor must be 0 or 1"));
        }
        Ok(Self(Arc::new(Parts { dtype, shape: shape.into(), data: held })))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.0.dtype
    }

    /// The length of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The elements' bytes: little-endian, with the last dimension varying fastest.
    pub fn data(&self) -> &[u8] {
        self.0.data.bytes()
    }

    /// A large tensor's bytes are not copied.
    pub(crate) fn shared_data(&self) -> Arc<[u8]> {
        if let Data::Shared(bytes) = &self.0.data { bytes.clone() } else { self.data().into() }
    }
}

/// An empty tensor's other dimensions are bounded too, since numpy refuses strides that overflow.
fn byte_len(dtype: Dtype, shape: &[usize]) -> Result<usize, Malformed> {
    if shape.len() > MAX_DIMENSIONS {
        return Err(too_many_dimensions(shape.len() as u64));
    }
    let span = shape.iter().fold(dtype.size(), |span, len| span.saturating_mul((*len).max(1)));
    if span > MAX_TENSOR_BYTES {
        let cause = format!("a {dtype} tensor of shape {shape:?} is past the limit of 2 GiB");
        return Err(Malformed::new("shape", cause));
    }
    Ok(if shape.contains(&0) { 0 } else { span })
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tensor");
        fields.field("dtype", &self.dtype()).field("shape", &self.shape()).finish_non_exhaustive()
    }
}
