//! Evaluates the terms of a marker that an image decides. The version of Python stays open.

use std::collections::BTreeSet;

use pep508_rs::{ExtraOperator, MarkerExpression, MarkerOperator, MarkerTree};

use crate::platform::System;

pub(super) fn variables(target: System) -> [(&'static str, &'static str); 4] {
    [
        ("sys_platform", "linux"),
        ("platform_system", "Linux"),
        ("os_name", "posix"),
        ("platform_machine", target.rust_target.split('-').next().unwrap_or_default()),
    ]
}

pub(super) fn settle(marker: &MarkerTree, target: System, extras: &BTreeSet<String>) -> MarkerTree {
    let constant = |holds| if holds { MarkerTree::TRUE } else { MarkerTree::FALSE };
    let mut settled = constant(marker.is_true());
    for clause in marker.to_dnf() {
        let mut rest = MarkerTree::TRUE;
        for term in clause {
            rest.and(match holds(&term, target, extras) {
                Some(holds) => constant(holds),
                None => MarkerTree::expression(term),
            });
        }
        settled.or(rest);
    }
    settled
}

fn holds(term: &MarkerExpression, target: System, extras: &BTreeSet<String>) -> Option<bool> {
    match term {
        MarkerExpression::Extra { operator, name } => {
            Some(extras.contains(&name.to_string()) == (*operator == ExtraOperator::Equal))
        }
        MarkerExpression::String { key, operator, value } => {
            let key = key.to_string();
            let (_, own) = variables(target).into_iter().find(|(name, _)| *name == key)?;
            match operator {
                MarkerOperator::Equal => Some(own == value),
                MarkerOperator::NotEqual => Some(own != value),
                MarkerOperator::In => Some(value.contains(own)),
                MarkerOperator::NotIn => Some(!value.contains(own)),
                MarkerOperator::Contains => Some(own.contains(value)),
                MarkerOperator::NotContains => Some(!own.contains(value)),
                _ => None,
            }
        }
        _ => None,
    }
}
