//! Reads the text of a `dim_param`.

use dimwise_shape::Size;

/// Parentheses nest at most this deep; text that goes deeper is taken for a plain name.
const MAX_NESTING: usize = 64;

/// Words that a Python expression cannot use as a symbol.
const RESERVED: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield min max";

fn is_word_character(c: char) -> bool {
    c.is_alphabetic() || c.is_ascii_digit() || c == '_'
}

/// The names and numbers in `text`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word_character(c)).filter(|word| !word.is_empty())
}

/// A name close to `text` that is fit for a Python expression.
pub fn identifier(text: &str) -> String {
    let name = words(text).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_digit()) || name.is_empty() {
        format!("dim_{name}")
    } else if RESERVED.split(' ').any(|word| word == name) {
        name + "_"
    } else {
        name
    }
}

/// Parses `+ - * // %`, `min`, `max` and SymPy's `Mod` over the names that `lookup` knows.
pub fn parse(text: &str, lookup: &dyn Fn(&str) -> Option<Size>) -> Option<Size> {
    let mut parser = Parser { rest: text, lookup, depth: 0 };
    parser.sum().filter(|size| size.is_valid() && parser.rest.trim().is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    lookup: &'a dyn Fn(&str) -> Option<Size>,
    depth: usize,
}

impl Parser<'_> {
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
            () if self.eat("(") => self.sum().filter(|_| self.eat(")"))?,
            () => self.word()?,
        };
        self.depth -= 1;
        Some(factor)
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
        parse(text, &|name| (name == "n").then(|| Size::named("n"))).map(|size| size.to_string())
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
        assert_eq!(names, ["batch_size", "dim_2d", "in_", "höhe", "dim_"]);
    }
}
