//! Paimon for Java in other time zones, without a `commitUser`, and as it shows our messages.

use leasegate_tests::paimon_clients::{java, output};
use leasegate_tests::sidecar::{Builder, Sidecar};

use leasegate_tests::rig::{Mode, Rig};

async fn edges(sidecar: Builder, args: &[&str]) -> Vec<String> {
    let sidecar = sidecar.start().await;
    let mut command = java("client", "Edges.java");
    command.arg(sidecar.http()).args(args);
    output(command).await.lines().map(Into::into).collect()
}

#[tokio::test]
async fn no_writer_ends_a_tag_early_wherever_the_sidecar_is() {
    for own in ["UTC", "Asia/Shanghai"] {
        let zones = ["Asia/Shanghai", "America/New_York", "Pacific/Kiritimati"];
        let sidecar = Sidecar::builder().env("TZ", own);
        assert_eq!(
            edges(sidecar, &[&["tags"], &zones[..]].concat()).await,
            [
                "Asia/Shanghai [brief, kept, own]",
                "America/New_York [brief, kept, own]",
                "Pacific/Kiritimati [kept, own]"
            ]
        );
    }
}

#[tokio::test]
async fn writers_in_the_named_zone_end_a_tag_on_time() {
    for zone in ["Asia/Shanghai", "America/Bogota"] {
        let sidecar = Sidecar::builder().args(["--writer-time-zone", zone]);
        let left = edges(sidecar.env("TZ", "UTC"), &["tags", zone]).await;
        assert_eq!(left, [format!("{zone} [kept, own]")]);
    }
}

#[tokio::test]
async fn expiring_partitions_takes_two_attempts_at_most_among_busy_writers() {
    let expired = Vec::from_iter((1..=5).map(|day| format!("[{{day=2001-01-0{day}}}]")));
    for catalog in [
        Rig::unstarted(Mode::BuiltIn, &[]).await,
        Rig::unstarted(Mode::Paimon, &[]).await,
    ] {
        let flags = ["--commit-wait=60s", "--commit-lease=30s"];
        let sidecar = catalog.builder.clone().args(flags);
        assert_eq!(edges(sidecar, &["expire"]).await, expired);
    }
}

#[tokio::test]
async fn java_shows_a_refusal_whatever_the_user_has_named() {
    let shown = edges(Sidecar::builder(), &["messages"]).await;
    assert_eq!(shown.len(), 3, "{shown:?}");
    for (message, name) in shown.iter().zip(["s*cret", "\u{ff05}vis*s", "a*i_keys"]) {
        assert!(message.contains(name), "{message}");
    }
}
