/// A real sidecar for the front page's doctest, stopped when dropped.
struct Sidecar {
    process: std::process::Child,
    data: std::path::PathBuf,
    endpoint: String,
}

impl Sidecar {
    fn start() -> Self {
        use std::io::BufRead;

        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let target = root.join(option_env!("CARGO_TARGET_DIR").unwrap_or("target"));
        let data = std::env::temp_dir().join(format!("leasegate-doctest-{}", std::process::id()));
        let mut process = std::process::Command::new(target.join("debug/leasegate"))
            .args(["serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--data-dir"])
            .arg(&data)
            .stdout(std::process::Stdio::piped())
            .spawn()
            .expect("the sidecar is missing: run `make test`, or `cargo build --workspace` first");
        let mut banner = String::new();
        let mut stdout = std::io::BufReader::new(process.stdout.as_mut().unwrap());
        stdout.read_line(&mut banner).unwrap();
        let mut words = banner.split(' ').skip_while(|word| *word != "on");
        let endpoint = words.nth(1).expect("the sidecar did not start").to_owned();
        Self { process, data, endpoint }
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = std::fs::remove_dir_all(&self.data);
    }
}
