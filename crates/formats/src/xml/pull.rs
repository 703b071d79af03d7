//! Steps through XML with `quick-xml`, for data files and workbooks alike. The library reads from a window
//! of text, so that an element can be kept as written and every error has its line. A DTD is passed over,
//! so no entity but XML's own five is ever resolved.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use quick_xml::errors::{IllFormedError, SyntaxError};
use quick_xml::escape::{EscapeError, unescape};
use quick_xml::events::attributes::{Attribute, Attributes};
use quick_xml::events::{BytesText, Event};
use quick_xml::name::QName;
use quick_xml::{Error as XmlError, Reader, XmlVersion};
use rowlift_model::{Error, Result};

use crate::limits;
use crate::stage::excerpt;
use crate::text::Text;
use crate::unpack::AGAIN;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Open,
    Close,
    Text,
    CData,
    End,
}

/// What the library reads from. It keeps the last token, or all that was read since it was pinned.
struct Window<'a> {
    text: Text<'a>,
    token: Range<usize>,
    pinned: bool,
}

impl Window<'_> {
    fn drop_before_token(&mut self) {
        self.text.consume(self.token.start);
        self.token = 0..self.token.len();
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if !self.pinned {
            self.drop_before_token();
        }
        self.text.extend().map_err(io::Error::other)?;
        // A decoding failure is held back until more is asked for, and must not pass for the end.
        self.fill_buf().map(drop)
    }
}

impl BufRead for Window<'_> {
    #[inline(always)]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.text.bytes_from(self.token.end).is_empty() && !self.text.ended() {
            self.refill()?;
        }
        Ok(self.text.bytes_from(self.token.end))
    }

    #[inline(always)]
    fn consume(&mut self, length: usize) {
        self.token.end += length;
    }
}

impl Read for Window<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

pub struct Pull<'a> {
    reader: Reader<Window<'a>>,
    event: Vec<u8>,
    /// Whether the last token was `<a/>`, whose `Close` is still to come.
    closes_itself: bool,
    /// The names of the open elements, end to end, and where each starts.
    open_names: String,
    open_starts: Vec<usize>,
}

#[inline]
pub fn local(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

impl<'a> Pull<'a> {
    pub fn new(text: Text<'a>) -> Self {
        Self {
            reader: Reader::from_reader(Window { text, token: 0..0, pinned: false }),
            event: Vec::new(),
            closes_itself: false,
            open_names: String::new(),
            open_starts: Vec::new(),
        }
    }

    /// The text after the last token.
    pub fn into_text(self) -> Text<'a> {
        let Window { mut text, token, .. } = self.reader.into_inner();
        text.consume(token.end);
        text
    }

    /// The number of open elements.
    #[inline]
    pub fn depth(&self) -> usize {
        self.open_starts.len()
    }

    /// Keeps the text from the last token on, until [`Self::unpin`], and gives its line.
    pub fn pin(&mut self) -> u32 {
        let window = self.reader.get_mut();
        window.drop_before_token();
        window.pinned = true;
        window.text.line()
    }

    pub fn unpin(&mut self) {
        self.reader.get_mut().pinned = false;
    }

    /// Where the last token lies in what is pinned.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.reader.get_ref().token.clone()
    }

    #[inline]
    pub fn source(&self, range: Range<usize>) -> &str {
        self.reader.get_ref().text.rest().get(range).unwrap_or("")
    }

    pub fn locate(&self, error: Error) -> Error {
        self.reader.get_ref().text.locate(self.span().start, error)
    }

    #[cold]
    fn malformed(&self, what: &str) -> Error {
        let error = Error::input(format!("this is not valid XML: {what}"));
        self.locate(error.help("correct the file, or export it again"))
    }

    #[cold]
    fn cut_off(&self) -> Error {
        let text = &self.reader.get_ref().text;
        let message = match self.full_name() {
            "" => "the file ends in the middle of a tag".to_owned(),
            name => format!("the file ends before the element `{name}` is closed"),
        };
        text.locate(text.rest().trim_end().len(), Error::input(message).help(AGAIN))
    }

    #[cold]
    fn explain(&self, error: XmlError) -> Error {
        self.malformed(&match error {
            XmlError::Io(error) => {
                let own = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
                return own.cloned().unwrap_or_else(|| Error::system(error.to_string()));
            }
            XmlError::Syntax(SyntaxError::InvalidBangMarkup) => {
                "`<!` starts no comment, CDATA section or DOCTYPE".to_owned()
            }
            XmlError::Syntax(_) if self.reader.get_ref().text.bytes_from(self.span().end).is_empty() => {
                return self.cut_off();
            }
            XmlError::IllFormed(IllFormedError::MismatchedEndTag { expected, found }) => {
                format!("{} comes where {} is open", excerpt(&format!("</{found}>")), excerpt(&expected))
            }
            XmlError::IllFormed(IllFormedError::UnmatchedEndTag(found)) => {
                format!("{} comes where no element is open", excerpt(&format!("</{found}>")))
            }
            XmlError::Escape(EscapeError::UnrecognizedEntity(_, name)) => {
                format!(
                    "the entity {} is not one of XML's own, and others are never resolved",
                    excerpt(&name)
                )
            }
            XmlError::Escape(_) | XmlError::IllFormed(IllFormedError::UnclosedReference) => {
                "an `&` starts no valid entity; in text, write it as `&amp;`".to_owned()
            }
            XmlError::InvalidAttr(_) => "an attribute has no value in quotes".to_owned(),
            other => other.to_string(),
        })
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Token> {
        loop {
            let token = &mut self.reader.get_mut().token;
            token.start = token.end;
            if std::mem::take(&mut self.closes_itself) {
                return Ok(self.close());
            }
            self.event.clear();
            let event = self.reader.read_event_into(&mut self.event);
            return match event {
                Ok(Event::Start(ref tag) | Event::Empty(ref tag)) => {
                    self.closes_itself = matches!(event, Ok(Event::Empty(_)));
                    self.open_starts.push(self.open_names.len());
                    self.open_names.push_str(tag.name().into_inner());
                    self.check_open()
                }
                Ok(Event::End(_)) => Ok(self.close()),
                Ok(Event::Text(_) | Event::GeneralRef(_)) => Ok(Token::Text),
                Ok(Event::CData(_)) => Ok(Token::CData),
                Ok(Event::Eof) if self.open_starts.is_empty() => Ok(Token::End),
                Ok(Event::Eof) => Err(self.cut_off()),
                Ok(Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_)) => continue,
                Err(error) => Err(self.explain(error)),
            };
        }
    }

    /// The library takes anything for a name, and sets no limits.
    #[inline]
    fn check_open(&self) -> Result<Token> {
        match self.full_name().as_bytes() {
            _ if self.depth() > limits::NESTING => Err(self.locate(limits::too_deep())),
            name if name.len() >= limits::NAME_BYTES => Err(self.locate(limits::name_too_long())),
            [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | 0x80.., ..] => Ok(Token::Open),
            _ => Err(self.malformed("a `<` starts no tag; in text, write it as `&lt;`")),
        }
    }

    #[inline]
    fn close(&mut self) -> Token {
        self.open_names.truncate(self.open_starts.pop().unwrap_or(0));
        Token::Close
    }

    /// The name of the innermost open element, with its prefix.
    #[inline]
    pub fn full_name(&self) -> &str {
        self.open_starts.last().and_then(|start| self.open_names.get(*start..)).unwrap_or("")
    }

    #[inline]
    pub fn name(&self) -> &str {
        local(self.full_name())
    }

    /// Calls `each` with every attribute of the element that was just opened: its name, and its value as written.
    #[inline]
    pub fn attributes<'p>(&'p self, mut each: impl FnMut(&'p str, &str) -> Result<()>) -> Result<()> {
        let end = self.span().end - 1 - usize::from(self.closes_itself);
        let start = self.span().end - self.event.len() + 1 + self.full_name().len();
        if start >= end {
            return Ok(());
        }
        // The check for repeated names allocates, and a row shows them as it does repeated elements.
        for attribute in Attributes::new(self.source(start..end), 0).with_checks(false) {
            let Attribute { key, value } = attribute.map_err(|error| self.explain(error.into()))?;
            each(key.into_inner(), &value)?;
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
        let attribute = Attribute { key: QName(""), value: written.into() };
        out.push_str(&attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|e| self.explain(e))?);
        Ok(())
    }

    /// Appends what the last `Text` or `CData` token stands for. Each entity is a token of its own.
    #[inline]
    pub fn push_text(&self, token: Token, out: &mut String) -> Result<()> {
        let written = self.source(self.span());
        let literal = match token {
            Token::CData => written.get("<![CDATA[".len()..written.len() - "]]>".len()).unwrap_or(""),
            _ if written.starts_with('&') => {
                out.push_str(&unescape(written).map_err(|error| self.explain(error.into()))?);
                return Ok(());
            }
            _ => written,
        };
        out.push_str(&BytesText::from_escaped(literal).xml10_content());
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

    /// Appends all the text in the element that was just opened, and closes it.
    #[inline]
    pub fn read_text(&mut self, out: &mut String) -> Result<()> {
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
