//! jq's infix operators, and how tightly each binds.

use jaq_core::ops::{Cmp, Math};

use super::tree::Operator;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    Pipe,
    Comma,
    /// `SOURCE as $name | BODY`
    Binding,
    Alternative,
    Assignment,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Operand,
}

impl Level {
    /// The loosest level that may stand, with no parentheses, to the right of an operator of this
    /// one. The levels that give themselves group from the right.
    pub fn of_right_side(self) -> Self {
        match self {
            Self::Pipe | Self::Binding => Self::Pipe,
            Self::Comma => Self::Binding,
            Self::Alternative => self,
            Self::Assignment => Self::Or,
            Self::Or => Self::And,
            Self::And => Self::Comparison,
            Self::Comparison => Self::Sum,
            Self::Sum => Self::Product,
            Self::Product | Self::Operand => Self::Operand,
        }
    }

    /// Whether two operators of this level may follow each other with no parentheses.
    pub fn chains(self) -> bool {
        !matches!(self, Self::Assignment | Self::Comparison)
    }
}

pub fn infix<'s>(token: &str) -> Option<(Operator<'s>, Level)> {
    Some(match token {
        "|" => (Operator::Pipe(None), Level::Pipe),
        "," => (Operator::Comma, Level::Comma),
        "as" => (Operator::Pipe(None), Level::Binding),
        "//" => (Operator::Alt, Level::Alternative),
        "=" => (Operator::Assign, Level::Assignment),
        "|=" => (Operator::Update, Level::Assignment),
        "//=" => (Operator::UpdateAlt, Level::Assignment),
        "+=" => (Operator::UpdateMath(Math::Add), Level::Assignment),
        "-=" => (Operator::UpdateMath(Math::Sub), Level::Assignment),
        "*=" => (Operator::UpdateMath(Math::Mul), Level::Assignment),
        "/=" => (Operator::UpdateMath(Math::Div), Level::Assignment),
        "%=" => (Operator::UpdateMath(Math::Rem), Level::Assignment),
        "or" => (Operator::Or, Level::Or),
        "and" => (Operator::And, Level::And),
        "==" => (Operator::Cmp(Cmp::Eq), Level::Comparison),
        "!=" => (Operator::Cmp(Cmp::Ne), Level::Comparison),
        "<" => (Operator::Cmp(Cmp::Lt), Level::Comparison),
        "<=" => (Operator::Cmp(Cmp::Le), Level::Comparison),
        ">" => (Operator::Cmp(Cmp::Gt), Level::Comparison),
        ">=" => (Operator::Cmp(Cmp::Ge), Level::Comparison),
        "+" => (Operator::Math(Math::Add), Level::Sum),
        "-" => (Operator::Math(Math::Sub), Level::Sum),
        "*" => (Operator::Math(Math::Mul), Level::Product),
        "/" => (Operator::Math(Math::Div), Level::Product),
        "%" => (Operator::Math(Math::Rem), Level::Product),
        _ => return None,
    })
}
