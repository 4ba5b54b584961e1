//! `each`: a file for each object of one watch.
//!
//! A file is rendered in its object's event, and the host sends another when something that the render
//! has read changes. What is left to do here is to settle which object has which path.

use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::*;

use crate::render::{Part, Renderer};

pub struct Each {
    pub watch: String,
    /// Whether `file` is written as an absolute path. An object's text cannot make it one.
    is_absolute: bool,
    path_of: BTreeMap<String, String>,
    files: BTreeMap<String, File>,
    /// The call has written a file, and so has less room for the next.
    has_written_in_call: bool,
}

#[derive(Default)]
struct File {
    /// The keys of the objects that want this path. The first has it.
    claimants: BTreeSet<String>,
    /// The key of the object whose text the host has.
    author: Option<String>,
}

impl Each {
    pub fn new(watch: String, file: &str) -> Self {
        Self {
            watch,
            is_absolute: file.starts_with('/'),
            path_of: BTreeMap::new(),
            files: BTreeMap::new(),
            has_written_in_call: false,
        }
    }

    /// Brings the file of the event's object up to date. `object` is `None` if it has gone.
    pub fn put(
        &mut self,
        cx: &mut Context,
        renderer: &Renderer,
        options: &FileOptions,
        object: Option<minijinja::Value>,
    ) -> Result<()> {
        let done = match object {
            Some(object) => (self.write(cx, renderer, options, &object))
                .or_else(|error| self.leave_old_file(cx).and(Err(error))),
            None => self.give_up_path(cx),
        };
        // The host would retry its own refusals for ever, and remove no stale file meanwhile.
        done.map_err(|error| match error.code() {
            Some("limit") if self.has_written_in_call => Error::retry(error),
            _ if error.is_rejection() => Error::reject(error),
            _ => error,
        })
    }

    pub fn end_call(&mut self) {
        self.has_written_in_call = false;
    }

    fn write(
        &mut self,
        cx: &mut Context,
        renderer: &Renderer,
        options: &FileOptions,
        object: &minijinja::Value,
    ) -> Result<()> {
        let path = self.normal_path(&renderer.render(Part::File, Some(object))?)?;
        self.claim(cx, &path)?;
        let text = renderer.render(Part::Template, Some(object))?;
        cx.write_file_with(&path, text, options)?;
        self.has_written_in_call = true;
        self.files.entry(path).or_default().author = Some(cx.key().to_owned());
        Ok(())
    }

    /// The file of an object that fails stays as it is, unless its text is that of one that has left.
    fn leave_old_file(&mut self, cx: &mut Context) -> Result<()> {
        let Some(path) = self.path_of.get(cx.key()) else {
            return Ok(());
        };
        let file = self.files.get_mut(path).expect("it is claimed");
        match &file.author {
            _ if file.claimants.first().is_some_and(|it| it != cx.key()) => {}
            None => file.author = cx.keep_file(path).ok().map(|()| cx.key().to_owned()),
            Some(author) if file.claimants.contains(author) => {}
            Some(_) => {
                remove(cx, path)?;
                file.author = None;
            }
        }
        Ok(())
    }

    /// One spelling for each file, so that two objects cannot have one file unnoticed.
    fn normal_path(&self, name: &str) -> Result<String> {
        let name = name.trim();
        if name.starts_with('/') && !self.is_absolute {
            return Err(Error::reject(format!(
                "`file` gives {name:?}, which is not relative"
            )));
        }
        let parts = name.split('/').filter(|part| !matches!(*part, "" | "."));
        let root = if self.is_absolute { "/" } else { "" };
        Ok(format!("{root}{}", Vec::from_iter(parts).join("/")))
    }

    /// Fails if another object goes first for `path`. One that loses it is enqueued, to fail in its turn.
    fn claim(&mut self, cx: &mut Context, path: &str) -> Result<()> {
        let key = cx.key();
        if self.path_of.get(key).is_none_or(|former| former != path) {
            self.give_up_path(cx)?;
            let claimants = &mut self.files.entry(path.to_owned()).or_default().claimants;
            if let Some(loser) = claimants.first().filter(|first| key < first.as_str()) {
                cx.enqueue(&self.watch, loser)?;
            }
            claimants.insert(key.to_owned());
            self.path_of.insert(key.to_owned(), path.to_owned());
        }
        match self.files[path].claimants.first() {
            Some(first) if first != key => Err(Error::reject(format!(
                "its file {path:?} is that of {first}"
            ))),
            _ => Ok(()),
        }
    }

    /// If another object wants the path, the file stays for that one to replace, so that no reader misses it.
    fn give_up_path(&mut self, cx: &mut Context) -> Result<()> {
        let key = cx.key();
        let Some(path) = self.path_of.get(key) else {
            return Ok(());
        };
        let file = self.files.get_mut(path).expect("it is claimed");
        match file.claimants.iter().find(|other| *other != key) {
            Some(heir) => {
                if key < heir.as_str() {
                    cx.enqueue(&self.watch, heir)?;
                }
                file.claimants.remove(key);
            }
            None => {
                if file.author.is_some() {
                    remove(cx, path)?;
                }
                self.files.remove(path);
            }
        }
        self.path_of.remove(key);
        Ok(())
    }
}

fn remove(cx: &mut Context, path: &str) -> Result<()> {
    match cx.remove_file(path) {
        Err(error) if error.code() == Some("limit") => Err(error),
        // Otherwise it is refused only for a path that was kept, and has someone else's file.
        _ => Ok(()),
    }
}
