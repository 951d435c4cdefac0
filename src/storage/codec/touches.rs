//! What a base's messages have touched.

use super::columns::{Column, Reader, Writer};
use super::names::Names;
use super::{Corrupt, block, body, layout};
use crate::message::SortKey;
use crate::order::footprint::Use;
use crate::order::touches::Touches;

/// By their codes.
const USES: [Use; 12] = {
    use Use::*;
    [
        Node, Children, Moved, Climbed, Left, Counted, Joined, Created, Missed, Placed, Written,
        Edited,
    ]
};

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
    let mut all = Vec::from_iter(
        touches.iter().map(|((used, node, path), key)| (key, node, *used as u8, path)),
    );
    all.sort_unstable();
    let runs = Vec::from_iter(all.chunk_by(|a, b| a.0 == b.0));
    out.count(runs.len());
    for run in runs {
        put_key(&mut out, run[0].0);
        out.count(run.len());
        for (_, node, code, path) in run {
            nodes.write(&mut out, node);
            out.byte(Column::Shapes, *code);
            if *code == Use::Edited as u8 {
                paths.write(&mut out, path);
            }
        }
    }
    out.finish()
}

pub(crate) fn decode_touches(bytes: &[u8]) -> Result<Touches, Corrupt> {
    let columns = block::unpack(body(bytes, layout::TOUCHES, "touches")?)?;
    let (mut input, mut touches) = (Reader::gathered(&columns), Touches::default());
    let ([mut sessions, mut nodes, mut paths], mut register) = (Names::tables(), 0);
    let mut take_key = |input: &mut Reader| -> Result<SortKey, Corrupt> {
        let lamport_time = input.delta(Column::Counters, &mut register)?;
        let session = sessions.read(input)?;
        let session_id = sessions.name(session).clone();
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
            let path = (*used == Use::Edited).then(|| paths.read_name(&mut input)).transpose()?;
            touches.add((*used, nodes.name(node).clone(), path.unwrap_or_default()), &key);
        }
    }
    input.finish().map(|()| touches)
}
