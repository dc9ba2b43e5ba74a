//! Real Spark and Flink on the built-in catalog, beside Paimon's filesystem catalog.

mod engine;
mod journey;
mod locks;
mod manual;
mod script;
mod setups;
mod sharing;

use leasegate_tests::sidecar::Sidecar;

use engine::Engine;
use locks::lock_plug_in;
use script::{check, load};
use setups::{database_token, format_1, rest, s3, table_token, upstream};

/// Runs a file on a new catalog of each kind.
async fn beside_control(engine: Engine, file: &str) {
    let (sidecar, files) = (Sidecar::embedded().await, tempfile::tempdir().unwrap());
    let ours = engine.connect(&rest(&sidecar.http(), "none")).await;
    let warehouse = [("warehouse", files.path().display().to_string())];
    let control = engine.connect(&warehouse).await;
    check(&load(engine, file), &ours, Some(&control)).await;
}

/// For a file that states its rows. It may name `${warehouse}`.
async fn alone(engine: Engine, file: &str) {
    let sidecar = Sidecar::embedded().await;
    let ours = engine.connect(&rest(&sidecar.http(), "none")).await;
    let warehouse = sidecar.data_dir().join("warehouse");
    let script = load(engine, file).replace("${warehouse}", warehouse.to_str().unwrap());
    check(&script, &ours, None).await;
}

/// Makes a test for each engine of each line, such as `tables::Spark`.
macro_rules! tests {
    ($($name:ident: $body:ident($($file:literal)?) on $($engine:ident),+;)+) => {$(
        #[allow(non_snake_case)]
        mod $name {
            use super::*;

            async fn body(engine: Engine) {
                $body(engine $(, $file)?).await;
            }
            $(
                #[tokio::test]
                async fn $engine() {
                    body(Engine::$engine).await;
                }
            )+
        }
    )+};
}

tests! {
    tables: beside_control("tables") on Spark, Flink2, Flink1;
    writes: beside_control("writes") on Spark, Flink2, Flink1;
    history: beside_control("history") on Spark, Flink2, Flink1;
    partitions: beside_control("partitions") on Spark;
    procedures: beside_control("procedures") on Spark;
    losses: beside_control("losses") on Spark;
    objects: alone("objects") on Spark, Flink2, Flink1;
    paimon_2: alone("paimon_2") on Flink2;
    through_an_upstream: upstream() on Spark, Flink2;
    on_s3: s3() on Spark, Flink2;
    with_the_lock_plug_in: lock_plug_in() on Spark, Flink2, Flink1;
    on_store_format_1: format_1() on Spark, Flink2, Flink1;
    with_a_token_for_one_database: database_token() on Spark, Flink2, Flink1;
    with_a_token_for_one_table: table_token() on Spark, Flink2, Flink1;
}
