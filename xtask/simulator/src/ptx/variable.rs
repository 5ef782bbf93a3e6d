//! Declarations of variables, registers and parameters.

use super::lexer::{Lexer, Result, Token};
use super::{Literal, Space, Type};

/// No GPU has more, and sums of such sizes cannot overflow.
const MOST_BYTES: u64 = 1 << 40;
const MOST_ALIGNMENT: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    /// `None` is a type that is not interpreted, such as a texture.
    pub element: Option<Type>,
    /// 0 for an array of no stated length, which is how dynamic shared memory is declared.
    pub bytes: usize,
    pub alignment: usize,
    /// `%r<9>` declares `%r0` to `%r8`.
    pub numbered: Option<u64>,
    pub initial: Vec<Initial>,
}

/// One element of an initialiser.
#[derive(Clone, Debug)]
pub enum Initial {
    Literal(Literal),
    /// `mask` picks some of the address's bytes.
    Address {
        of: String,
        offset: u64,
        mask: u64,
    },
}

/// Everything of a declaration up to its first name.
pub(super) struct Heading {
    space: Space,
    element: Option<Type>,
    vector: u64,
    alignment: u64,
}

impl Heading {
    pub fn read(lexer: &mut Lexer) -> Result<Self> {
        let space = match lexer.advance() {
            Token::Dotted(name) => Space::named(name),
            _ => None,
        };
        let Some(space) = space else { return lexer.mistake("expected a declaration") };
        let mut heading = Self { space, element: None, vector: 1, alignment: 1 };
        // What follows `.ptr` describes the memory that is pointed at.
        let mut is_pointer = false;
        while let Token::Dotted(word) = lexer.token {
            lexer.advance();
            match word {
                "ptr" => is_pointer = true,
                "align" if is_pointer => _ = lexer.integer()?,
                "align" => heading.alignment = lexer.integer()?,
                "attribute" => lexer.skip_past(b')')?,
                // `.b128` is not interpreted, but takes the room of two words.
                "b128" | "v2" => heading.vector = 2,
                "v4" => heading.vector = 4,
                _ if is_pointer => {}
                _ => heading.element = Type::named(word),
            }
        }
        if !heading.alignment.is_power_of_two() || heading.alignment > MOST_ALIGNMENT {
            return lexer.mistake("the alignment is not valid");
        }
        Ok(heading)
    }

    pub fn variable(&self, lexer: &mut Lexer) -> Result<Variable> {
        let name = lexer.name()?.to_owned();
        let mut numbered = None;
        if lexer.accept(b'<') {
            numbered = Some(lexer.integer()?);
            lexer.expect(b'>')?;
        }
        let element_bytes = self.element.map_or(8, Type::bytes) as u64;
        let mut elements = self.vector;
        while lexer.accept(b'[') {
            let length = if lexer.token == Token::Mark(b']') { 0 } else { lexer.integer()? };
            elements = elements.saturating_mul(length);
            lexer.expect(b']')?;
        }
        let (initial, is_nested) =
            if lexer.accept(b'=') { initialiser(lexer)? } else { (Vec::new(), false) };
        let given = initial.len() as u64;
        if elements == 0 {
            elements = given;
        }
        if given > elements || (is_nested && given < elements) {
            return lexer.mistake("the initialiser does not fit the variable");
        }
        if elements > MOST_BYTES / element_bytes {
            return lexer.mistake("the variable is too large");
        }
        // Neither a vector in registers nor a numbered variable in memory is interpreted.
        let is_plain =
            if self.space == Space::Register { elements == 1 } else { numbered.is_none() };
        Ok(Variable {
            name,
            space: self.space,
            element: if is_plain { self.element } else { None },
            bytes: (elements * element_bytes) as usize,
            alignment: self.alignment.max(element_bytes * self.vector) as usize,
            numbered,
            initial,
        })
    }
}

/// A whole declaration, with its `;`.
pub(super) fn declaration(lexer: &mut Lexer) -> Result<Vec<Variable>> {
    let heading = Heading::read(lexer)?;
    lexer.list(b';', |lexer| heading.variable(lexer))
}

/// The elements in order, and whether there were braces within braces.
fn initialiser(lexer: &mut Lexer) -> Result<(Vec<Initial>, bool)> {
    let (mut elements, mut depth, mut is_nested) = (Vec::new(), 0_usize, false);
    loop {
        while lexer.accept(b'{') {
            depth += 1;
        }
        is_nested |= depth > 1;
        if lexer.token != Token::Mark(b'}') {
            elements.push(element(lexer)?);
        }
        while depth > 0 && lexer.accept(b'}') {
            depth -= 1;
        }
        if depth == 0 {
            return Ok((elements, is_nested));
        }
        lexer.expect(b',')?;
    }
}

fn element(lexer: &mut Lexer) -> Result<Initial> {
    if let Token::Name(_) = lexer.token {
        return address(lexer, u64::MAX);
    }
    match lexer.literal()? {
        Literal::Integer(mask @ 1..) if lexer.accept(b'(') => {
            let address = address(lexer, mask)?;
            lexer.expect(b')').map(|()| address)
        }
        literal => Ok(Initial::Literal(literal)),
    }
}

/// A global variable has one address in every space, so `generic(name)` is the same as `name`.
fn address(lexer: &mut Lexer, mask: u64) -> Result<Initial> {
    let mut name = lexer.name()?;
    if name == "generic" && lexer.accept(b'(') {
        name = lexer.name()?;
        lexer.expect(b')')?;
    }
    Ok(Initial::Address { of: name.to_owned(), offset: lexer.offset()?, mask })
}
