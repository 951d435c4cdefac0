//! Writing protobuf by hand, for scenelog's own small schemas and for the busiest topic.

use foxglove::Schema;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet};

/// The schema `scenelog.NAME`, whose fields are numbered from 1.
pub(super) fn schema(name: &str, fields: &[(Label, Type, &str)]) -> Option<Schema> {
    let field = (1..).zip(fields).map(|(number, (label, of, name))| FieldDescriptorProto {
        name: Some((*name).into()),
        number: Some(number),
        label: Some((*label).into()),
        r#type: Some((*of).into()),
        ..Default::default()
    });
    let message =
        DescriptorProto { name: Some(name.into()), field: field.collect(), ..Default::default() };
    // With no syntax named it is proto2, in which a 0 is not taken for a missing value.
    let file = FileDescriptorProto {
        name: Some(format!("scenelog/{name}.proto")),
        package: Some("scenelog".into()),
        message_type: vec![message],
        ..Default::default()
    };
    let data = FileDescriptorSet { file: vec![file] }.encode_to_vec();
    Some(Schema::new(format!("scenelog.{name}"), "protobuf", data))
}

/// Begins a field of bytes, text, packed numbers or a message.
#[inline]
pub(super) fn begin(out: &mut Vec<u8>, field: u8, length: usize) {
    match u8::try_from(length) {
        Ok(length @ ..0x80) => out.extend([field << 3 | WireType::LengthDelimited as u8, length]),
        _ => {
            encode_key(field.into(), WireType::LengthDelimited, out);
            encode_varint(length as u64, out);
        }
    }
}

/// Ends a field that was begun with a length of 0, and whose content is from `start` on.
#[inline]
pub(super) fn end(out: &mut Vec<u8>, start: usize) {
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        length => {
            let mut varint = Vec::new();
            encode_varint(length as u64, &mut varint);
            out.splice(start - 1..start, varint);
        }
    }
}

#[inline]
pub(super) fn bytes(out: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    begin(out, field, bytes.len());
    out.extend_from_slice(bytes);
}

#[inline]
pub(super) fn double(out: &mut Vec<u8>, field: u8, number: f64) {
    let mut bytes = [field << 3 | WireType::SixtyFourBit as u8; 9];
    bytes[1..].copy_from_slice(&number.to_le_bytes());
    out.extend_from_slice(&bytes);
}

/// A field that holds a message of these doubles, in proto3, which leaves zeros out.
#[inline]
pub(super) fn doubles<const N: usize>(out: &mut Vec<u8>, field: u8, numbers: [f64; N]) {
    begin(out, field, 9 * numbers.iter().filter(|number| **number != 0.0).count());
    for (field, number) in (1..).zip(numbers) {
        if number != 0.0 {
            double(out, field, number);
        }
    }
}
