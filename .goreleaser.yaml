# The archives of a release. Their names are known to scripts/install.sh, and to `cargo binstall` through Cargo.toml.
version: 2
project_name: shakedown
builds:
  - &program
    id: shakedown
    binary: shakedown
    builder: rust
    flags: [--release, --locked]
    # The number is that of the oldest glibc.
    targets: [x86_64-unknown-linux-gnu.2.28, aarch64-unknown-linux-gnu.2.28, x86_64-apple-darwin, aarch64-apple-darwin]
  - {<<: *program, id: reference-operator, binary: shakedown-reference-operator}
  - {<<: *program, id: second-operator, binary: shakedown-second-operator}
archives:
  - name_template: 'shakedown-{{ trimsuffix .Target ".2.28" }}'
    formats: [tar.gz]
    files: [LICENSE]
checksum: {name_template: SHA256SUMS}
changelog: {disable: true}
release:
  extra_files: [{glob: target/install.sh}]
  footer: See CHANGELOG.md for what to do when you upgrade.
