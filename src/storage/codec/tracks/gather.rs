//! Writing one track's section. track.rs reads it.

use super::directory::TrackSummary;
use super::form::{Form, Kind, Leaf, Parts};
use super::heads::Heads;
use super::numbers;
use super::track::{FLOATS, INTEGERS, MIXED};
use crate::message::{OpType, Operation};
use crate::storage::codec::bytes::{put_bytes, put_varint};
use crate::storage::codec::values::encode_values;
use crate::value::elements::bits_of;
use crate::value::{Dtype, Value};

/// Operands of further forms are stored whole.
const MOST_FORMS: usize = 16;

/// One leaf's numbers, row after row.
struct LeafRows {
    leaf: Leaf,
    bits: Vec<u64>,
    /// Which of them were integers. They are held as floats.
    integers: Vec<usize>,
}

fn by_columns(bits: &[u64], width: usize) -> Vec<u64> {
    let mut columns = Vec::with_capacity(bits.len());
    (0..width).for_each(|at| columns.extend(bits.chunks_exact(width).map(|row| row[at])));
    columns
}

impl LeafRows {
    fn add(&mut self, value: &Value) {
        match value {
            Value::Array(items) => match items.packed() {
                Some(floats) => self.bits.extend(floats.iter().map(|float| float.to_bits())),
                None => items.borrowed().for_each(|item| self.add(&item)),
            },
            Value::Tensor(tensor) => {
                let (dtype, data) = (tensor.dtype(), tensor.data());
                self.bits.extend(data.chunks_exact(dtype.size()).map(|it| bits_of(dtype, it)));
            }
            Value::Bool(flag) => self.bits.push((*flag).into()),
            number => {
                self.integers.extend(matches!(number, Value::Int(_)).then_some(self.bits.len()));
                self.bits.push(number.as_f64().unwrap_or_default().to_bits());
            }
        }
    }

    fn encode(mut self, rows: usize) -> Vec<u8> {
        let (mut out, width) = (Vec::new(), self.leaf.width());
        let dtype = match self.leaf.kind {
            Kind::Tensor(dtype) => dtype,
            Kind::Bool => Dtype::Bool,
            Kind::Number if self.integers.len() == self.bits.len() => {
                out.push(INTEGERS);
                self.bits.iter_mut().for_each(|bits| *bits = f64::from_bits(*bits) as i64 as u64);
                Dtype::Int64
            }
            Kind::Number => {
                out.push(if self.integers.is_empty() { FLOATS } else { MIXED });
                Dtype::Float64
            }
        };
        if out == [MIXED] {
            let (mut flags, mut encoded) = (vec![0; self.bits.len()], Vec::new());
            self.integers.iter().for_each(|at| flags[*at] = 1);
            numbers::put(&mut encoded, &by_columns(&flags, width), rows, Dtype::Bool);
            put_bytes(&mut out, &encoded);
        }
        numbers::put(&mut out, &by_columns(&self.bits, width), rows, dtype);
        out
    }
}

/// The operations of one type whose operands have one form.
struct FormRows {
    otype: OpType,
    form: Form,
    rows: usize,
    leaves: Vec<LeafRows>,
    others: Vec<Vec<Value>>,
}

#[derive(Default)]
pub(super) struct Gathered {
    /// For each operation, its message's row in the heads, and the index of its form.
    heads: Vec<u64>,
    row_forms: Vec<u64>,
    forms: Vec<FormRows>,
}

impl Gathered {
    fn form_for(&mut self, Operation { otype, value, .. }: &Operation) -> usize {
        let find = |test: &dyn Fn(&Form) -> bool| {
            self.forms.iter().position(|own| own.otype == *otype && test(&own.form))
        };
        if let Some(index) = find(&|form| form.fits(value)) {
            return index;
        }
        let mut parts = Parts::default();
        let has_room = self.forms.len() < MOST_FORMS;
        let form = if has_room { parts.form_of(value, 0) } else { parts.other() };
        find(&|own| *own == form).unwrap_or_else(|| {
            let (mut leaves, others) = (Vec::new(), vec![Vec::new(); parts.others]);
            form.for_each_leaf(&mut |leaf| {
                leaves.push(LeafRows {
                    leaf: leaf.clone(),
                    bits: Vec::new(),
                    integers: Vec::new(),
                });
            });
            self.forms.push(FormRows { otype: *otype, form, rows: 0, leaves, others });
            self.forms.len() - 1
        })
    }

    pub(super) fn add(&mut self, head: usize, op: &Operation) {
        let index = self.form_for(op);
        self.heads.push(head as u64);
        self.row_forms.push(index as u64);
        let FormRows { form, rows, leaves, others, .. } = &mut self.forms[index];
        *rows += 1;
        form.take_apart(&op.value, &mut |form, part| match form {
            Form::Leaf(index, _) => leaves[*index].add(part),
            Form::Other(index) => others[*index].push(part.clone()),
            Form::List(_) | Form::Object(_) => {}
        });
    }

    pub(super) fn summary(&self, heads: &Heads) -> Option<TrackSummary> {
        let ([only], mut form) = (&self.forms[..], Vec::new()) else { return None };
        only.form.write(&mut form);
        let rows = || self.heads.iter().map(|row| *row as usize);
        let stamps = || rows().map(|row| heads.timestamps[row]);
        (only.otype.is_set() && only.others.is_empty()).then_some(TrackSummary {
            form: crc32fast::hash(&form),
            last_lamport: rows().map(|row| heads.lamport_times[row]).max()?,
            stamps: [stamps().reduce(f64::min)?, stamps().reduce(f64::max)?],
        })
    }

    pub(super) fn encode(self) -> Vec<u8> {
        let (mut out, rows) = (Vec::new(), self.heads.len());
        put_varint(&mut out, rows as u64);
        numbers::put(&mut out, &self.heads, rows, Dtype::Int64);
        numbers::put(&mut out, &self.row_forms, rows, Dtype::Int64);
        for FormRows { otype, form, rows, leaves, others } in self.forms {
            put_varint(&mut out, otype as u64);
            form.write(&mut out);
            leaves.into_iter().for_each(|leaf| put_bytes(&mut out, &leaf.encode(rows)));
            if !others.is_empty() {
                put_bytes(&mut out, &encode_values(others.concat()));
            }
        }
        out
    }
}
