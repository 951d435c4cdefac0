//! The encoding of `Touches`: how the base's messages have used each node.

use super::bytes::{Corrupt, Result};
use super::codes::layout;
use super::columns::{Column, Reader, Writer};
use super::names::Names;
use super::sections;
use crate::message::SortKey;
use crate::order::{Touches, Use};

/// Each use's index here is its stored code.
const USES: [Use; 13] = {
    use Use::*;
    [
        Node, Children, Moved, Climbed, Left, Counted, Joined, Created, Missed, Placed, Written,
        Edited, Merged,
    ]
};

fn has_path(code: u8) -> bool {
    code >= Use::Edited as u8
}

pub(crate) fn encode_touches(touches: &Touches) -> Vec<u8> {
    let mut out = Writer::compressed(layout::TOUCHES);
    let ([mut sessions, mut nodes, mut paths], mut lamport_time) = (Names::tables(), 0);
    let mut put_key = |out: &mut Writer, key: &SortKey| {
        out.delta(Column::Counters, &mut lamport_time, key.lamport_time);
        sessions.write(out, &key.session_id);
        out.bytes(key.id.as_bytes());
    };
    out.count(touches.all.iter().len());
    touches.all.iter().for_each(|key| put_key(&mut out, key));
    let all = touches.iter().map(|((used, node, path), key)| (key, node, *used as u8, path));
    let mut all = Vec::from_iter(all);
    all.sort_unstable();
    let runs = Vec::from_iter(all.chunk_by(|a, b| a.0 == b.0));
    out.count(runs.len());
    for run in runs {
        put_key(&mut out, run[0].0);
        out.count(run.len());
        for (_, node, code, path) in run {
            nodes.write(&mut out, node);
            out.byte(Column::Shapes, *code);
            if has_path(*code) {
                paths.write(&mut out, path);
            }
        }
    }
    out.finish()
}

pub(crate) fn decode_touches(bytes: &[u8]) -> Result<Touches> {
    let columns = sections::unpack(bytes, layout::TOUCHES, "touches")?;
    let (mut input, mut touches) = (Reader::gathered(&columns), Touches::default());
    let ([mut sessions, mut nodes, mut paths], mut register) = (Names::tables(), 0);
    let mut take_key = |input: &mut Reader| -> Result<SortKey> {
        let lamport_time = input.delta(Column::Counters, &mut register)?;
        let session_id = sessions.read_name(input)?;
        Ok(SortKey { lamport_time, session_id, id: input.text()?.into() })
    };
    for _ in 0..input.count()? {
        touches.all = Some(take_key(&mut input)?);
    }
    for _ in 0..input.count()? {
        let key = take_key(&mut input)?;
        for _ in 0..input.count()? {
            let (node, code) = (nodes.read(&mut input)?, input.byte(Column::Shapes)?);
            let used = USES.get(usize::from(code)).ok_or_else(|| Corrupt::unknown("use", code))?;
            let path = has_path(code).then(|| paths.read_name(&mut input)).transpose()?;
            touches.add((*used, nodes.name(node).clone(), path.unwrap_or_default()), &key);
        }
    }
    input.finish().map(|()| touches)
}
