//! Steps through XML in a window of text, for data files and workbooks alike. Nothing is copied until it is
//! asked for, an element can be kept as written, and every error has its line. A DTD is passed over, so
//! no entity but XML's own five is ever resolved.

use std::ops::Range;

use rowlift_model::{Error, Result};

use crate::stage::excerpt;
use crate::text::Text;
use crate::unpack::AGAIN;
use crate::{limits, scan};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Open,
    Close,
    Text,
    CData,
    End,
}

pub struct Pull<'a> {
    text: Text<'a>,
    /// The last token, in the window.
    token: Range<usize>,
    name_end: usize,
    /// Whether the last token was `<a/>`, whose `Close` is still to come.
    closes_itself: bool,
    /// The names of the open elements, end to end, and where each starts.
    open_names: Vec<u8>,
    open_starts: Vec<usize>,
    pinned: bool,
}

enum Scanned {
    Token(Token),
    Ignored,
    Short,
}

#[inline]
pub fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

impl<'a> Pull<'a> {
    pub fn new(text: Text<'a>) -> Self {
        let (open_names, open_starts) = (Vec::new(), Vec::new());
        Self { text, token: 0..0, name_end: 0, closes_itself: false, open_names, open_starts, pinned: false }
    }

    /// The text after the last token.
    pub fn into_text(mut self) -> Text<'a> {
        self.text.consume(self.token.end);
        self.text
    }

    /// The number of open elements.
    #[inline]
    pub fn depth(&self) -> usize {
        self.open_starts.len()
    }

    /// Keeps the text from the last token on, until [`Self::unpin`], and gives its line.
    pub fn pin(&mut self) -> u32 {
        let passed = self.token.start;
        self.text.consume(passed);
        self.token = 0..self.token.end - passed;
        self.name_end = self.name_end.saturating_sub(passed);
        self.pinned = true;
        self.text.line()
    }

    pub fn unpin(&mut self) {
        self.pinned = false;
    }

    /// Where the last token lies in what is pinned.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.token.clone()
    }

    #[inline]
    pub fn source(&self, range: Range<usize>) -> &str {
        self.text.rest().get(range).unwrap_or("")
    }

    pub fn locate(&self, error: Error) -> Error {
        self.text.locate(self.token.start, error)
    }

    #[cold]
    fn malformed(&self, offset: usize, what: &str) -> Error {
        let error = Error::input(format!("this is not valid XML: {what}"))
            .help("correct the file, or export it again");
        self.text.locate(offset, error)
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Token> {
        if std::mem::take(&mut self.closes_itself) {
            self.token.start = self.token.end;
            self.pop();
            return Ok(Token::Close);
        }
        loop {
            match self.scan()? {
                Scanned::Token(token) => return Ok(token),
                Scanned::Ignored => {}
                Scanned::Short if self.text.ended() => return self.end(),
                Scanned::Short => {
                    if !self.pinned {
                        self.text.consume(self.token.end);
                        self.token = 0..0;
                    }
                    self.text.extend()?;
                }
            }
        }
    }

    #[cold]
    fn end(&mut self) -> Result<Token> {
        let (rest, end) = (self.text.rest(), self.text.rest().trim_end().len());
        let message = match self.innermost() {
            Some(name) => {
                format!("the file ends before the element `{}` is closed", String::from_utf8_lossy(name))
            }
            None if crate::record::is_blank(&rest[self.token.end..]) => return Ok(Token::End),
            None => "the file ends with text that is not in an element".to_owned(),
        };
        Err(self.text.locate(end, Error::input(message).help(AGAIN)))
    }

    #[inline]
    fn innermost(&self) -> Option<&[u8]> {
        self.open_starts.last().map(|start| &self.open_names[*start..])
    }

    #[inline]
    fn pop(&mut self) {
        self.open_names.truncate(self.open_starts.pop().unwrap_or(0));
    }

    #[inline(always)]
    fn scan(&mut self) -> Result<Scanned> {
        let (bytes, start) = (self.text.rest().as_bytes(), self.token.end);
        let (token, end) = match bytes[start..] {
            [] | [b'<'] => return Ok(Scanned::Short),
            [b'<', b'/', ..] => {
                let Some(end) = scan::find(bytes, start, [b'>']) else { return Ok(Scanned::Short) };
                let name = bytes[start + 2..end].trim_ascii_end();
                if !self.innermost().is_some_and(|open| scan::same(open, name)) {
                    return Err(self.mismatch(start..end + 1));
                }
                self.pop();
                (Token::Close, end + 1)
            }
            [b'<', b'!' | b'?', ..] => return self.scan_rare(),
            [b'<', first, ..] => {
                if !(first.is_ascii_alphanumeric() || first == b'_' || first >= 0x80) {
                    return Err(self.malformed(start, "a `<` starts no tag; in text, write it as `&lt;`"));
                }
                let ends = scan::find(bytes, start, [b'>', b' ', b'/', b'\n', b'\r', b'\t']);
                let Some((name_end, end)) = ends.and_then(|at| Some((at, tag_end(bytes, at)?))) else {
                    return Ok(Scanned::Short);
                };
                if self.open_starts.len() >= limits::NESTING {
                    return Err(self.text.locate(start, limits::too_deep()));
                }
                if name_end - start > limits::NAME_BYTES {
                    return Err(self.text.locate(start, limits::name_too_long()));
                }
                self.open_starts.push(self.open_names.len());
                match bytes[start + 1..name_end] {
                    [letter] => self.open_names.push(letter),
                    ref name => self.open_names.extend_from_slice(name),
                }
                (self.name_end, self.closes_itself) = (name_end, bytes[end - 1] == b'/');
                (Token::Open, end + 1)
            }
            _ => match scan::find(bytes, start, [b'<']) {
                Some(end) => (Token::Text, end),
                None => return Ok(Scanned::Short),
            },
        };
        self.token = start..end;
        Ok(Scanned::Token(token))
    }

    #[cold]
    fn mismatch(&self, tag: Range<usize>) -> Error {
        let open =
            self.innermost().map_or("no element".into(), |name| excerpt(&String::from_utf8_lossy(name)));
        self.malformed(
            tag.start,
            &format!("{} comes where {open} is open", excerpt(self.source(tag.clone()))),
        )
    }

    fn scan_rare(&mut self) -> Result<Scanned> {
        let start = self.token.end;
        let rest = &self.text.rest()[start..];
        let between =
            |open: &str, close: &str| Some(open.len() + rest.strip_prefix(open)?.find(close)? + close.len());
        let (length, scanned) = match rest.as_bytes() {
            [_, b'?', ..] => (between("<?", "?>"), Scanned::Ignored),
            [_, _, b'-', b'-', ..] => (between("<!--", "-->"), Scanned::Ignored),
            _ if rest.starts_with(CDATA) => (between(CDATA, "]]>"), Scanned::Token(Token::CData)),
            _ if rest.len() < CDATA.len() => (None, Scanned::Short),
            _ if rest.starts_with("<!DOCTYPE") => (doctype_length(rest), Scanned::Ignored),
            _ => return Err(self.malformed(start, "`<!` starts no comment, CDATA section or DOCTYPE")),
        };
        let Some(length) = length else { return Ok(Scanned::Short) };
        self.token = start..start + length;
        Ok(scanned)
    }

    /// The name of the element that was just opened, with its prefix.
    #[inline]
    pub fn full_name(&self) -> &str {
        self.source(self.token.start + 1..self.name_end)
    }

    #[inline]
    pub fn name(&self) -> &str {
        local(self.full_name())
    }

    /// Calls `each` with every attribute of the element that was just opened: its name, and its value as written.
    #[inline]
    pub fn attributes<'p>(&'p self, mut each: impl FnMut(&'p str, &'p str) -> Result<()>) -> Result<()> {
        let text = self.text.rest();
        let (bytes, end) = (text.as_bytes(), self.token.end - 1 - usize::from(self.closes_itself));
        let skip_space = |mut at: usize| {
            while at < end && bytes[at].is_ascii_whitespace() {
                at += 1;
            }
            at
        };
        let mut at = skip_space(self.name_end);
        while at < end {
            let equals = scan::find(bytes, at, [b'=', b'>']).unwrap_or(end).min(end);
            let open = skip_space(equals + 1).min(end);
            let quote = Some(bytes[open]).filter(|quote| matches!(quote, b'"' | b'\''));
            let close =
                quote.and_then(|quote| scan::find(bytes, open + 1, [quote])).filter(|close| *close < end);
            let close = close.ok_or_else(|| self.malformed(at, "an attribute has no value in quotes"))?;
            each(text[at..equals].trim_ascii_end(), &text[open + 1..close])?;
            at = skip_space(close + 1);
        }
        Ok(())
    }

    /// The value of one attribute, whatever its prefix.
    pub fn attribute(&self, wanted: &str) -> Result<Option<String>> {
        let mut found = None;
        self.attributes(|name, value| match local(name) == wanted {
            true => self.push_attribute(value, found.insert(String::new())),
            false => Ok(()),
        })?;
        Ok(found)
    }

    pub fn push_attribute(&self, written: &str, out: &mut String) -> Result<()> {
        if !written.contains(['\t', '\n', '\r']) {
            return self.push_unescaped(written, out);
        }
        self.push_unescaped(&written.replace("\r\n", " ").replace(['\t', '\n', '\r'], " "), out)
    }

    /// Appends what the last `Text` or `CData` token stands for.
    #[inline]
    pub fn push_text(&self, token: Token, out: &mut String) -> Result<()> {
        let written = self.source(self.span());
        if token == Token::Text
            && !written.bytes().fold(false, |any, byte| any | matches!(byte, b'&' | b'\r'))
        {
            out.push_str(written);
            return Ok(());
        }
        let written = written.replace("\r\n", "\n").replace('\r', "\n");
        match written.strip_prefix(CDATA).and_then(|inner| inner.strip_suffix("]]>")) {
            Some(literal) => out.push_str(literal),
            None => self.push_unescaped(&written, out)?,
        }
        Ok(())
    }

    fn push_unescaped(&self, written: &str, out: &mut String) -> Result<()> {
        let text = quick_xml::escape::unescape(written).map_err(|error| {
            let what = match error {
                quick_xml::escape::EscapeError::UnrecognizedEntity(_, name) => {
                    format!(
                        "the entity {} is not one of XML's own, and others are never resolved",
                        excerpt(&name)
                    )
                }
                _ => "an `&` starts no valid entity; in text, write it as `&amp;`".to_owned(),
            };
            self.malformed(self.token.start, &what)
        })?;
        out.push_str(&text);
        Ok(())
    }

    /// Moves to the next child of the element that is open at `depth`, out of any earlier child.
    /// False once that element has closed.
    pub fn next_child(&mut self, depth: usize) -> Result<bool> {
        while self.depth() >= depth {
            match self.next()? {
                Token::Open if self.depth() == depth + 1 => return Ok(true),
                Token::End => break,
                _ => {}
            }
        }
        Ok(false)
    }

    /// Moves to the next element, at any depth. False at the end.
    pub fn next_element(&mut self) -> Result<bool> {
        loop {
            match self.next()? {
                Token::Open => return Ok(true),
                Token::End => return Ok(false),
                _ => {}
            }
        }
    }

    /// Most elements hold only text with nothing to unescape. If the one that was just opened does, this
    /// closes it and gives where that text is.
    #[inline(always)]
    pub fn close_plain(&mut self) -> Option<Range<usize>> {
        let (bytes, start) = (self.text.rest().as_bytes(), self.token.end);
        let end = scan::find(bytes, start, [b'<', b'&', b'\r']).filter(|_| !self.closes_itself)?;
        let name = self.innermost()?;
        let [b'<', b'/', closed @ .., b'>'] = bytes.get(end..end + name.len() + 3)? else { return None };
        scan::same(name, closed).then_some(())?;
        self.token = end..end + name.len() + 3;
        self.pop();
        Some(start..end)
    }

    /// Appends all the text in the element that was just opened, and closes it.
    #[inline]
    pub fn read_text(&mut self, out: &mut String) -> Result<()> {
        if let Some(plain) = self.close_plain() {
            out.push_str(self.source(plain));
            return limits::ROW.check(out.len());
        }
        let depth = self.depth();
        while self.depth() >= depth {
            match self.next()? {
                token @ (Token::Text | Token::CData) => {
                    self.push_text(token, out)?;
                    limits::ROW.check(out.len())?;
                }
                Token::End => break,
                _ => {}
            }
        }
        Ok(())
    }
}

const CDATA: &str = "<![CDATA[";

/// The `>` that ends a tag, which is not one inside an attribute's value.
#[inline(always)]
fn tag_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    while bytes.get(at) != Some(&b'>') {
        at = scan::find(bytes, at, [b'>', b'"', b'\''])?;
        if bytes[at] != b'>' {
            at = scan::find(bytes, at + 1, [bytes[at]])? + 1;
        }
    }
    Some(at)
}

fn doctype_length(text: &str) -> Option<usize> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0_usize);
    loop {
        at = scan::find(bytes, at, [b'<', b'>', b'"', b'\''])?;
        match bytes[at] {
            b'<' if bytes[at..].starts_with(b"<!--") => at += text[at..].find("-->")? + 2,
            b'<' => depth += 1,
            b'>' if depth <= 1 => return Some(at + 1),
            b'>' => depth -= 1,
            quote => at = scan::find(bytes, at + 1, [quote])?,
        }
        at += 1;
    }
}
