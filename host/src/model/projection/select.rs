//! Walks an object's JSON beside the tree of wanted fields, and copies the text of those it finds.
//!
//! Every member is written with a comma before it, so that none needs to know if it is the first.

use super::Fault;
use super::fields::Node;
use super::scan::{Cursor, Quoted};
use crate::base::limits::OBJECT_DEPTH;

/// The members of `metadata` that every projection has. An empty string counts as absent.
#[derive(Default)]
pub(super) struct Identity<'a> {
    pub name: Option<Quoted<'a>>,
    pub namespace: Option<Quoted<'a>>,
    pub uid: Option<Quoted<'a>>,
    pub resource_version: Option<Quoted<'a>>,
}

/// Steps over the object at `cursor`. The wanted members of its `metadata` go to `metadata_out`,
/// and the other wanted members to `body_out`.
#[inline]
pub(super) fn object<'a>(
    cursor: &mut Cursor<'a>,
    root: &Node,
    identity: &mut Identity<'a>,
    metadata_out: &mut Vec<u8>,
    body_out: &mut Vec<u8>,
) -> Result<(), Fault> {
    const MEMBER_DEPTH: usize = OBJECT_DEPTH - 1;
    if cursor.peek()? != b'{' {
        return cursor.skip_value(OBJECT_DEPTH);
    }
    cursor.at += 1;
    let mut first = true;
    while cursor.has_next(b'}', &mut first)? {
        let key = cursor.key()?;
        let name = cursor.text_of(key);
        match (&*name, root.child(&name)) {
            (b"metadata", Some(node)) if cursor.peek()? == b'{' => {
                metadata(cursor, node, identity, metadata_out)?;
            }
            // The projector writes these three itself.
            (b"apiVersion" | b"kind" | b"metadata", _) => cursor.skip_value(MEMBER_DEPTH)?,
            (_, named) => {
                // A node with `all` stands for each of its children too.
                let wanted = named.or(root.all.then_some(root));
                member(cursor, key, wanted, MEMBER_DEPTH, body_out)?;
            }
        }
    }
    Ok(())
}

/// Steps over `metadata`, whose opening brace is at `cursor`, and sets its identity aside.
fn metadata<'a>(
    cursor: &mut Cursor<'a>,
    node: &Node,
    identity: &mut Identity<'a>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    const MEMBER_DEPTH: usize = OBJECT_DEPTH - 2;
    cursor.at += 1;
    let mut first = true;
    while cursor.has_next(b'}', &mut first)? {
        let key = cursor.key()?;
        let name = cursor.text_of(key);
        let slot = match &*name {
            b"name" => &mut identity.name,
            b"namespace" => &mut identity.namespace,
            b"uid" => &mut identity.uid,
            b"resourceVersion" => &mut identity.resource_version,
            name => {
                let comes_with_parent = node.all && name != b"managedFields";
                let wanted = node.child(name).or(comes_with_parent.then_some(node));
                member(cursor, key, wanted, MEMBER_DEPTH, out)?;
                continue;
            }
        };
        if cursor.peek()? == b'"' {
            let text = cursor.string()?;
            *slot = if text.is_empty() { None } else { Some(text) };
        } else {
            cursor.skip_value(MEMBER_DEPTH)?;
        }
    }
    Ok(())
}

/// Steps over the value at `cursor`, and appends `,"key":value` if `wanted` selects anything in it.
#[inline]
fn member(
    cursor: &mut Cursor<'_>,
    key: Quoted<'_>,
    wanted: Option<&Node>,
    max_depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let Some(node) = wanted else {
        return cursor.skip_value(max_depth);
    };
    let start = out.len();
    out.push(b',');
    out.extend_from_slice(key.raw);
    out.push(b':');
    if node.all {
        out.extend_from_slice(cursor.value(max_depth)?);
    } else if !children(cursor, node, max_depth, out)? {
        out.truncate(start);
    }
    Ok(())
}

/// Appends what `node`'s children select in the value at `cursor`, and returns whether they selected
/// anything. In an array, they select in each element.
///
/// A container with nothing selected is left out: otherwise a sibling that no one asked for could
/// make it appear, which would look like a change.
fn children(
    cursor: &mut Cursor<'_>,
    node: &Node,
    max_depth: usize,
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    let open = cursor.peek()?;
    if max_depth == 0 || !matches!(open, b'{' | b'[') {
        cursor.skip_value(max_depth)?;
        return Ok(false);
    }
    cursor.at += 1;
    let close = if open == b'{' { b'}' } else { b']' };
    let start = out.len();
    let mut first = true;
    let mut found = false;
    while cursor.has_next(close, &mut first)? {
        if open == b'{' {
            let key = cursor.key()?;
            let wanted = node.child(&cursor.text_of(key));
            member(cursor, key, wanted, max_depth - 1, out)?;
            found = out.len() > start;
        } else {
            out.push(b',');
            if children(cursor, node, max_depth - 1, out)? {
                found = true;
            } else {
                // Keeps the other elements in their places.
                out.extend_from_slice(b"{}");
            }
        }
    }
    if found {
        // The comma before the first member becomes the opening bracket.
        out[start] = open;
        out.push(close);
    } else {
        out.truncate(start);
    }
    Ok(found)
}
