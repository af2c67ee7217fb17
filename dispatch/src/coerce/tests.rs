use proptest::prelude::*;
use proptest::string::string_regex;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::coerce;

fn wrapped(schema: &Value) -> Value {
    json!({"type": "object", "properties": {"x": schema}, "$defs": {"count": {"type": "integer"}}})
}

fn coerced(value: Value, schema: Value) -> Option<Value> {
    let mut arguments = json!({ "x": value });
    coerce(&mut arguments, &wrapped(&schema));
    arguments.get("x").cloned()
}

fn typed(name: &str) -> Value {
    json!({ "type": name })
}

fn list_of(name: &str) -> Value {
    json!({"type": "array", "items": typed(name)})
}

#[test]
fn slips_are_repaired() {
    let row = json!({"type": "array", "items": {"type": "object", "properties": {"id": typed("string")}}});
    for (given, schema, wanted) in [
        (json!(" 42 "), typed("integer"), json!(42)),
        (json!("-1.0"), typed("integer"), json!(-1)),
        (json!(30.0), typed("integer"), json!(30)),
        (json!("18446744073709551615"), typed("integer"), json!(u64::MAX)),
        (json!("3.5"), typed("number"), json!(3.5)),
        (json!("True"), typed("boolean"), json!(true)),
        (json!("false"), typed("boolean"), json!(false)),
        (json!(7), typed("string"), json!("7")),
        (json!("a b"), list_of("string"), json!(["a b"])),
        (json!("5"), list_of("string"), json!(["5"])),
        (json!("5"), list_of("integer"), json!([5])),
        (json!(r#"["1", 2]"#), list_of("integer"), json!([1, 2])),
        (json!(r#"{"a": 1}"#), typed("object"), json!({"a": 1})),
        (json!(r#"{"id": 1}"#), row.clone(), json!([{"id": "1"}])),
        (json!([{"id": null}]), row, json!([{}])),
        (json!("2"), json!({"enum": [1, 2]}), json!(2)),
        (json!("2"), json!({"$ref": "#/$defs/count"}), json!(2)),
        (json!("2"), json!({"anyOf": [typed("null"), {"allOf": [typed("integer")]}]}), json!(2)),
        (
            json!(["1", 1]),
            json!({"type": "array", "prefixItems": [typed("integer"), typed("string")]}),
            json!([1, "1"]),
        ),
    ] {
        assert_eq!(coerced(given.clone(), schema.clone()), Some(wanted), "{given} for {schema}");
    }
}

#[test]
fn what_is_right_or_beyond_repair_is_left_alone() {
    for (given, schema) in [
        (json!("42"), typed("string")),
        (json!("null"), typed("string")),
        (json!(""), typed("string")),
        (json!("[1]"), typed("string")),
        (json!("42"), json!({"type": ["integer", "string"]})),
        (json!("42"), json!({})),
        (json!(null), json!({"type": ["string", "null"]})),
        (json!("4.5"), typed("integer")),
        (json!("1e400"), typed("number")),
        (json!("NaN"), typed("number")),
        (json!("9007199254740993.0"), typed("integer")),
        (json!(1e30), json!({"type": ["array", "integer"]})),
        (json!(1.10), typed("string")),
        (json!({"a": 1}), typed("string")),
        (json!("maybe"), typed("boolean")),
        (json!("1"), json!({"$ref": "#/properties/x"})),
    ] {
        assert_eq!(coerced(given.clone(), schema.clone()), Some(given), "for {schema}");
    }
}

#[test]
fn nothing_means_absent() {
    assert_eq!(coerced(json!(null), typed("string")), None);
    assert_eq!(coerced(json!("null"), typed("integer")), None);
    assert_eq!(coerced(json!(""), list_of("string")), None);
    assert_eq!(coerced(json!(""), json!({"type": "string", "enum": ["a"]})), None);
    assert_eq!(coerced(json!(""), json!({"type": "string", "enum": [""]})), Some(json!("")));
}

#[test]
fn a_list_of_lists_of_itself_ends() {
    let wrapped = coerced(json!(1), json!({"type": "array", "items": {"$ref": "#/properties/x"}})).unwrap();
    assert!(wrapped.to_string().len() < 100);
}

fn any_value() -> impl Strategy<Value = Value> {
    const TEXT: &str = r#"|null|None|[Tt]rue| ?-?[0-9]{1,21}(\.[05])?(e[0-9]{1,3})?|[\[\]{}",:a1 é\\]{1,8}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-8..8).prop_map(|halves| Value::from(f64::from(halves) / 2.0)),
        any::<f64>().prop_map(Value::from),
        string_regex(TEXT).unwrap().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((prop::sample::select(&["a", "b", "c"]), inner.clone()), 0..3)
                .prop_map(Value::from_iter),
            inner.prop_map(|value| value.to_string().into()),
        ]
    })
}

fn any_schema() -> impl Strategy<Value = Value> {
    let name = || prop::sample::select(vec!["null", "boolean", "integer", "number", "string", "array", "object"]);
    let leaf = prop_oneof![
        4 => name().prop_map(typed),
        1 => prop::collection::btree_set(name(), 1..3).prop_map(|names| json!({ "type": names })),
        1 => prop::sample::select(vec![json!({}), json!(false), json!({"enum": [1, "a"]}), json!({"$ref": "#/$defs/count"})]),
    ];
    leaf.prop_recursive(3, 12, 2, |inner| {
        let pair = || (inner.clone(), inner.clone());
        prop_oneof![
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            pair().prop_map(|(first, rest)| json!({"type": "array", "prefixItems": [first], "items": rest})),
            pair().prop_map(|(a, b)| json!({"type": "object", "properties": {"a": a}, "additionalProperties": b})),
            pair().prop_map(|(a, b)| json!({"anyOf": [a, b]})),
            pair().prop_map(|(a, b)| json!({"oneOf": [a, b]})),
            pair().prop_map(|(a, b)| json!({"allOf": [a, b]})),
        ]
    })
}

/// JSON Schema takes 2.0 and 2 for one number.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

/// `PROPTEST_CASES` raises the count, and `PROPTEST_RNG_SEED` picks other cases.
fn seeded() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 1_000;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn valid_arguments_keep_their_meaning(value in any_value(), schema in any_schema()) {
        let schema = wrapped(&schema);
        let given = json!({ "x": value });
        let mut arguments = given.clone();
        let warnings = coerce(&mut arguments, &schema);
        if jsonschema::is_valid(&schema, &given) {
            prop_assert!(same(&given, &arguments), "{given} became {arguments}");
            prop_assert!(warnings.is_empty());
        }
    }

    #[test]
    fn a_second_pass_changes_nothing(value in any_value(), schema in any_schema()) {
        let schema = wrapped(&schema);
        let mut once = json!({ "x": value });
        coerce(&mut once, &schema);
        let mut twice = once.clone();
        coerce(&mut twice, &schema);
        prop_assert_eq!(once, twice);
    }

    #[test]
    fn a_value_sent_as_its_own_text_comes_back(n in any::<i64>(), flag in any::<bool>(), words in any::<Vec<String>>()) {
        for (value, schema) in [(json!(n), typed("integer")), (json!(flag), typed("boolean")), (json!(words), list_of("string"))] {
            prop_assert_eq!(coerced(value.to_string().into(), schema), Some(value));
        }
    }

    #[test]
    fn any_json_may_stand_as_the_schema(mut arguments in any_value(), junk in any_value(), keyword in 0..7usize) {
        let keyword = ["type", "enum", "$ref", "anyOf", "allOf", "items", "properties"][keyword];
        let was_object = arguments.is_object();
        coerce(&mut arguments, &json!({"properties": {"a": {keyword: junk}, "b": junk}}));
        prop_assert!(!was_object || arguments.is_object());
    }
}
