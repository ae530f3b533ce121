//! Reads the text of a `dim_param`.

use dimwise_shape::Size;
use rustc_hash::FxHashMap;

/// Parentheses nest at most this deep; text that goes deeper is taken for a plain name.
const MAX_NESTING: usize = 64;

/// Words that a Python expression cannot use as a symbol.
const RESERVED: &[&str] = &[
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue",
    "def", "del", "elif", "else", "except", "finally", "for", "from", "global", "if", "import",
    "in", "is", "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while",
    "with", "yield", "min", "max",
];

fn is_word_character(c: char) -> bool {
    c.is_alphabetic() || c.is_ascii_digit() || c == '_'
}

/// The names and numbers in `text`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word_character(c)).filter(|word| !word.is_empty())
}

/// Whether a Python expression can use `text` as a name.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(is_word_character)
        && !RESERVED.contains(&text)
}

/// `text`, or else a name close to it, that is fit for a Python expression.
pub fn identifier(text: &str) -> String {
    let name =
        if is_identifier(text) { text.into() } else { words(text).collect::<Vec<_>>().join("_") };
    if is_identifier(&name) { name } else { format!("dim_{name}") }
}

/// Parses `+ - * // %`, `min`, `max` and SymPy's `Mod` over the names that `lookup` knows.
pub fn parse<'t>(
    text: &'t str,
    lookup: &dyn Fn(&str) -> Option<Size>,
    known: &mut Parsed<'t>,
) -> Option<Size> {
    if let Some(known) = known.get(text) {
        return known.clone();
    }
    let mut parser = Parser { rest: text, lookup, known, depth: 0 };
    let size = lookup(text)
        .or_else(|| parser.sum().filter(|size| size.is_valid() && parser.rest.trim().is_empty()));
    known.insert(text, size.clone());
    size
}

/// The meaning of each text so far, under one `lookup`.
pub type Parsed<'t> = FxHashMap<&'t str, Option<Size>>;

struct Parser<'t, 'p> {
    rest: &'t str,
    lookup: &'p dyn Fn(&str) -> Option<Size>,
    known: &'p mut Parsed<'t>,
    depth: usize,
}

impl Parser<'_, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn sum(&mut self) -> Option<Size> {
        let mut sum = self.product()?;
        loop {
            sum = match () {
                () if self.eat("+") => sum + self.product()?,
                () if self.eat("-") => sum - self.product()?,
                () => return Some(sum),
            };
        }
    }

    fn product(&mut self) -> Option<Size> {
        let mut product = self.factor()?;
        loop {
            product = match () {
                () if self.eat("*") => product * self.factor()?,
                () if self.eat("//") => product.floor_div(self.factor()?),
                () if self.eat("%") => product.modulo(self.factor()?),
                () => return Some(product),
            };
        }
    }

    fn factor(&mut self) -> Option<Size> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_NESTING)?;
        let factor = match () {
            () if self.eat("-") => -self.factor()?,
            () if self.eat("(") => self.group()?,
            () => self.word()?,
        };
        self.depth -= 1;
        Some(factor)
    }

    /// What follows an opening parenthesis. Exporters repeat long groups many times over.
    fn group(&mut self) -> Option<Size> {
        let mut open = 1;
        let end = self.rest.bytes().position(|byte| {
            open += i32::from(byte == b'(') - i32::from(byte == b')');
            open == 0
        })?;
        let (inside, after) = (&self.rest[..end], &self.rest[end + 1..]);
        if let Some(known) = self.known.get(inside) {
            self.rest = after;
            return known.clone();
        }
        let size = self.sum().filter(|_| self.eat(")"))?;
        self.known.insert(inside, Some(size.clone()));
        Some(size)
    }

    fn word(&mut self) -> Option<Size> {
        let text = self.rest.trim_start();
        let word;
        (word, self.rest) =
            text.split_at(text.find(|c| !is_word_character(c)).unwrap_or(text.len()));
        if !self.eat("(") {
            return word.parse::<i64>().ok().map(Size::from).or_else(|| (self.lookup)(word));
        }
        let mut result = self.sum()?;
        while self.eat(",") {
            result = match word {
                "min" | "Min" => result.min(self.sum()?),
                "max" | "Max" => result.max(self.sum()?),
                "Mod" => result.modulo(self.sum()?),
                _ => return None,
            };
        }
        (matches!(word, "min" | "Min" | "max" | "Max" | "Mod") && self.eat(")")).then_some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Option<String> {
        parse(text, &|name| (name == "n").then(|| Size::named("n")), &mut Parsed::default())
            .map(|size| size.to_string())
    }

    #[test]
    fn follows_the_precedence_of_python() {
        assert_eq!(parsed("-7//2 + 2*3%4").unwrap(), "-2");
        assert_eq!(parsed("((n - (Mod(n, 4)))//4) + Max(1, 2)").unwrap(), "n//4 + 2");
    }

    #[test]
    fn declines_what_it_cannot_read() {
        for text in ["", "m", "n/2", "n**2", "floor(n)", "(n", "n n", "n//0", &"(".repeat(100_000)]
        {
            assert_eq!(parsed(text), None);
        }
    }

    #[test]
    fn makes_identifiers() {
        let names = ["batch size", "2d", "in", "höhe", "+"].map(identifier);
        assert_eq!(names, ["batch_size", "dim_2d", "dim_in", "höhe", "dim_"]);
    }
}
