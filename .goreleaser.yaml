# The archives of a release. Their names are known to scripts/install.sh, and to `cargo binstall` through Cargo.toml.
version: 2
project_name: shakedown
builds:
  - &program
    id: shakedown
    binary: shakedown
    builder: rust
    flags: [--release, --locked]
    # Zig links them against an old glibc, whatever the machine has.
    targets: [x86_64-unknown-linux-gnu, aarch64-unknown-linux-gnu, x86_64-apple-darwin, aarch64-apple-darwin]
  - {<<: *program, id: reference-operator, binary: shakedown-reference-operator}
  - {<<: *program, id: second-operator, binary: shakedown-second-operator}
archives:
  - name_template: "shakedown-{{ .Target }}"
    formats: [tar.gz]
    files: [LICENSE]
checksum: {name_template: SHA256SUMS}
changelog: {disable: true}
release:
  extra_files: [{glob: target/install.sh}]
  footer: See CHANGELOG.md for what to do when you upgrade.
