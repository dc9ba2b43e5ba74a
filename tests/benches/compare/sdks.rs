//! The SDKs for Python and Java, beside their languages' usual lock clients.

use std::process::Command;

use leasegate_tests::sdks::python;

use crate::peers::redis::Redis;
use crate::peers::zookeeper::{self, ZooKeeper, java_load};
use crate::testbed::{Testbed, run_load};

const PYTHON: &str = "Leasegate, Python";
const JAVA: &str = "Leasegate, Java";

fn python_load() -> Command {
    let mut command = python();
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/benches/compare/peers/python_load.py"
    ));
    command
}

pub async fn cycles(testbed: &Testbed) {
    let (deployment, options) = (testbed.deploy().await, &testbed.options);
    let (ours, (redis, zookeeper)) = (
        deployment.endpoints(),
        tokio::join!(Redis::start(), ZooKeeper::start()),
    );
    let python: fn() -> Command = python_load;
    let subjects = [
        ("Python", PYTHON, python, "leasegate", &ours),
        ("Python", "Leasegate, asyncio", python, "asyncio", &ours),
        (
            "Python",
            "Redis with redis-py",
            python,
            "redis",
            &redis.address(),
        ),
        ("Java", JAVA, java_load, "leasegate", &ours),
        (
            "Java",
            zookeeper::NAME,
            java_load,
            "mutex",
            &zookeeper.address(),
        ),
    ];
    for clients in [1, options.clients].repeat(options.repeats) {
        for (language, subject, program, recipe, address) in subjects {
            if address == &ours || testbed.peers() {
                let rate = run_load(
                    program(),
                    address,
                    clients,
                    options.duration,
                    recipe,
                    options,
                );
                testbed.record(
                    &format!("cycles a second, {clients} in {language}"),
                    subject,
                    rate.await,
                );
            }
        }
    }
}

pub async fn guards(testbed: &Testbed) {
    let (options, count) = (&testbed.options, testbed.options.leases / 10);
    for (subject, program) in [(PYTHON, python_load()), (JAVA, java_load())] {
        let deployment = testbed.deploy().await;
        let lost = run_load(
            program,
            &deployment.endpoints(),
            count,
            options.hold,
            "hold",
            options,
        )
        .await;
        testbed.record(&format!("lost of {count}"), subject, lost);
        if lost > 0.0 {
            testbed.fail(&format!("{subject} lost {lost} leases"));
        }
    }
}
