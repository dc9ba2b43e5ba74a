//! `leasegate run`.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use leasegate_tests::cli::{assert_says, exits, ran};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{PATIENCE, Process, Signal, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, current, is_held, take};
use leasegate_tests::sidecar::{Sidecar, binary};
use rustix::process::{Pid, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::support::{run, until_queued};

on_both_stores!(every_process_is_gone_before_the_lease_passes_on);

/// A shell whose descendant ignores SIGTERM, and prints its id. It is in the process group of
/// `timeout`, whose parent has ended.
const STUBBORN: &str =
    r#"(timeout 200 sh -c 'trap "" TERM; echo pid $$; exec sleep 100' &); sleep 100"#;

async fn printed_pid(process: &Process) -> String {
    process.wait_for_line("pid ").await["pid ".len()..].into()
}

/// A zombie does not count: it can do nothing more.
fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

async fn every_process_is_gone_before_the_lease_passes_on(deployment: Deployment) {
    let (sidecar, rival) = (deployment.sidecar(0), deployment.sidecar(1).client());
    let suffer = async |fate: &str| {
        let proxy = Proxy::to(sidecar.address()).await;
        let flags = format!("{fate} --ttl 3s --endpoint {}", proxy.address());
        let holder = Process::spawn(fate, run(sidecar, &flags, STUBBORN));
        let grandchild = printed_pid(&holder).await;
        assert!(is_running(&grandchild));
        match fate {
            "cut-off" => proxy.drop_silently(),
            "frozen" => holder.freeze(),
            "killed" => holder.kill(),
            _ => {
                let token = current(&rival, fate).await.token;
                rival.revoke(fate, token).await.unwrap();
            }
        }

        take(&rival, ask(fate, "rival")).await;
        assert!(
            !is_running(&grandchild),
            "the grandchild outlived the lease of a {fate} holder"
        );
        if fate != "killed" {
            holder.thaw();
            assert_eq!(holder.exited().await.code(), Some(76), "{fate}");
            assert_says(&holder.log(), &["lost the lease"]);
        }
    };
    futures::future::join_all(["cut-off", "frozen", "killed", "revoked"].map(suffer)).await;
}

#[tokio::test]
async fn the_command_gets_the_token_and_gives_the_status() {
    let sidecar = Sidecar::embedded().await;
    // It outlasts its TTL, and the check reads the token from the variable.
    let script =
        r#"sleep 7; echo $LEASEGATE_TOKEN >&2; "$0" check "$LEASEGATE_RESOURCE" --json; exit 7"#;
    let mut command = run(&sidecar, "r --ttl 6s --grace 100ms", script);
    command.arg(binary());
    let done = ran(command).await.exits(7);
    assert_eq!(done.json()["held"], true);
    assert_eq!(
        done.json()["current"]["token"].to_string(),
        done.stderr.trim()
    );

    // Each of these would find the resource busy if the one before had not released it.
    ran(run(&sidecar, "r", "kill -9 $$")).await.exits(137);
    assert_says(
        &exits(&sidecar, 127, "run r -- no-such-program")
            .await
            .stderr,
        &["no-such-program"],
    );
    exits(&sidecar, 126, "run r -- /").await;
    exits(&sidecar, 0, "acquire r --holder alice --ttl 5m").await;
    let busy = exits(&sidecar, 75, "run r --json -- echo started").await;
    assert_eq!(busy.stdout, "");
    assert_says(&busy.stderr, &["alice"]);
}

#[tokio::test]
async fn signals_are_forwarded_and_what_the_command_leaves_behind_is_ended() {
    // Under nohup SIGHUP is ignored, and children inherit that. They do not inherit a handler.
    let _caught = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    let sidecar = Sidecar::embedded().await;
    let script = r#"
        for signal in INT HUP USR1; do trap "echo got $signal" $signal; done
        trap 'exit 9' TERM
        sh -c 'trap "" INT HUP USR1 TERM; echo pid $$; exec sleep 100' &
        while kill -0 $!; do wait; done"#;
    let holder = Process::spawn("run", run(&sidecar, "r --ttl 5m --grace 200ms", script));
    let leftover = printed_pid(&holder).await;
    for (signal, name) in [
        (Signal::INT, "INT"),
        (Signal::HUP, "HUP"),
        (Signal::USR1, "USR1"),
    ] {
        holder.signal(signal);
        holder.wait_for_line(&format!("got {name}")).await;
    }
    holder.signal(Signal::TERM);
    take(&sidecar.client(), ask("r", "rival")).await;
    assert!(!is_running(&leftover));
    assert_eq!(holder.exited().await.code(), Some(9));
}

#[tokio::test]
async fn a_lost_lease_gives_the_command_a_sigterm_first() {
    let sidecar = Sidecar::embedded().await;
    let script = "trap 'echo tidied; exit 0' TERM; echo pid $$; sleep 100 & wait";
    let holder = Process::spawn("run", run(&sidecar, "r --ttl 9s --grace 3s", script));
    let shell = printed_pid(&holder).await;
    sidecar.kill();
    until("the command to end", async || !is_running(&shell)).await;
    assert_eq!(holder.exited().await.code(), Some(76));
    assert_says(&holder.log(), &["tidied", "lost the lease"]);
}

#[tokio::test]
async fn on_a_terminal_the_command_reads_it_obeys_job_control_and_gives_it_back() {
    let sidecar = Sidecar::embedded().await;
    let mut script = tokio::process::Command::new("script");
    script
        .args(["-qec", "bash --norc --noediting -i", "/dev/null"])
        .envs([
            ("HISTFILE", "/dev/null"),
            ("SHELL", "/bin/sh"),
            ("LC_ALL", "C"),
        ])
        .env_remove("PROMPT_COMMAND");
    script
        .env("LEASEGATE_ENDPOINT", sidecar.endpoint())
        .env("LEASEGATE_TTL", "5m")
        .env("LG", binary());
    let script = script
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let mut script = script.expect("`script` is missing: run `scripts/need script`");
    let (mut keys, mut screen) = (script.stdin.take().unwrap(), script.stdout.take().unwrap());
    // The terminal echoes what is typed, so each answer is something that only running it gives.
    let mut press = async |typed: &str, answer: &str| {
        keys.write_all(typed.as_bytes()).await.unwrap();
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains(answer) {
            let read = timeout(PATIENCE, screen.read_buf(&mut shown)).await;
            assert!(
                matches!(read, Ok(Ok(1..))),
                "no {answer:?} in {:?}",
                String::from_utf8_lossy(&shown)
            );
        }
    };

    press("PS1='status-$? '\n", "status-0").await;
    press(
        "$LG run r -- sh -c 'echo $((1+1))up; while read x; do echo got-$x; done'\n",
        "2up",
    )
    .await;
    press("one\n", "got-one").await;
    press("\x1a", "Stopped").await;
    press("fg\n", "run r").await;
    press("two\n", "got-two").await;
    // Until the prompt is back, the dying command could still read what is typed.
    press("\x03", "status-130").await;

    // Only the command has the terminal, and so gets the key.
    press(
        "bash -c '$LG run r -- sh -c \"echo \\$((2+1))up; exec sleep 100\"; exit 5'\n",
        "3up",
    )
    .await;
    press("\x03", "status-130").await;

    // A plain script has no job control, so it cannot take the terminal back by itself.
    press(
        "sh -c '$LG run r -- true; echo after-$?; read x; echo read-$x'\n",
        "after-0",
    )
    .await;
    press("three\n", "read-three").await;
}

#[tokio::test]
async fn a_sigterm_ends_work_in_another_group_and_spares_another_session() {
    let sidecar = Sidecar::embedded().await;
    let script = r#"setsid sh -c 'echo daemon $$; exec sleep 20' &
        timeout 200 env -i sh -c 'echo pid $$; exec sleep 100'; echo went on"#;
    let holder = Process::spawn("run", run(&sidecar, "r --ttl 5m", script));
    let (work, daemon) = (
        printed_pid(&holder).await,
        holder.wait_for_line("daemon ").await,
    );
    holder.signal(Signal::TERM);
    take(&sidecar.client(), ask("r", "rival")).await;
    let daemon = &daemon["daemon ".len()..];
    assert!(!is_running(&work) && is_running(daemon));
    assert_eq!(holder.exited().await.code(), Some(143));
    kill_process_group(
        Pid::from_raw(daemon.parse().unwrap()).unwrap(),
        Signal::KILL,
    )
    .unwrap();
}

#[tokio::test]
async fn ctrl_c_stops_a_bash_script_whether_run_waits_or_runs() {
    let sidecar = Sidecar::embedded().await;
    take(&sidecar.client(), ask("busy", "rival")).await;
    for resource in ["busy", "free"] {
        let mut bash = Command::new("bash");
        let script = r#""$0" run $1 --holder me --wait 5m -- sh -c 'echo pid $$; exec sleep 100'; echo next"#;
        bash.args(["-c", script])
            .arg(binary())
            .arg(resource)
            .process_group(0);
        bash.env("LEASEGATE_ENDPOINT", sidecar.endpoint());
        let bash = Process::spawn("bash", bash);
        match resource {
            "busy" => until_queued(&sidecar.client(), resource, "me").await,
            _ => drop(printed_pid(&bash).await),
        }
        kill_process_group(Pid::from_raw(bash.pid() as i32).unwrap(), Signal::INT).unwrap();
        assert_eq!(bash.exited().await.signal(), Some(2), "{}", bash.log());
    }
    assert!(!is_held(&sidecar.client(), "free", 0).await);
}

#[tokio::test]
async fn what_the_command_leaves_running_finishes_under_the_lease_or_is_reported() {
    let sidecar = Sidecar::embedded().await;
    // It goes on only once the command has exited.
    let late = r#"(while kill -0 $$ 2>/dev/null; do sleep 0.1; done; "$0" check r) &"#;
    let mut command = run(&sidecar, "r --linger 1m", late);
    command.arg(binary());
    let done = ran(command).await.exits(0);
    assert!(
        done.stdout.contains("held") && done.stderr.is_empty(),
        "{done:?}"
    );

    let cut = ran(run(&sidecar, "r --linger 100ms", "sleep 100 & exit 4")).await;
    assert_says(&cut.exits(4).stderr, &["left running", "--linger"]);

    let script = "(while kill -0 $$ 2>/dev/null; do sleep 0.1; done; echo alone; sleep 100) &";
    let holder = Process::spawn("run", run(&sidecar, "r --ttl 3s --linger 5m", script));
    holder.wait_for_line("alone").await;
    let client = sidecar.client();
    client
        .revoke("r", current(&client, "r").await.token)
        .await
        .unwrap();
    assert_eq!(holder.exited().await.code(), Some(76));
}

#[tokio::test]
async fn hold_at_least_lets_a_short_job_run_once_a_period() {
    let sidecar = Sidecar::embedded().await;
    let job = "run cron --hold-at-least 10m --holder first -- echo ran";
    exits(
        &sidecar,
        127,
        "run cron --hold-at-least 10m -- no-such-program",
    )
    .await;
    assert_eq!(exits(&sidecar, 0, job).await.stdout, "ran\n");
    sidecar.restart().await;
    assert_eq!(exits(&sidecar, 75, job).await.stdout, "");
    let kept = current(&sidecar.client(), "cron").await;
    assert!(
        kept.holder == "first" && (540..600).contains(&kept.ttl.as_secs()),
        "{kept:?}"
    );

    let freed = sidecar.client().revoke("cron", kept.token).await;
    assert_eq!(freed, Ok(Some(Default::default())));
    exits(&sidecar, 0, "run cron -- true").await;

    exits(&sidecar, 1, "run brief --hold-at-least 2s -- false").await;
    take(&sidecar.client(), ask("brief", "next")).await;
}
