//! What `--env`, `--push` and `--build-cache` refuse before any build. `real` has the rest.

use crate::lab::Lab;

#[test]
fn what_cannot_work_is_refused_in_a_sentence_and_nothing_is_written() {
    let lab = Lab::replayed("pass");
    lab.write("public.asc", "-----BEGIN PGP PUBLIC KEY BLOCK-----\n");
    for file in ["secret.asc", "packages/secret.asc"] {
        lab.write(file, "-----BEGIN PGP PRIVATE KEY BLOCK-----\n");
    }
    let table = "
        hello --push s3://bucket/cache                              | cannot write to s3://
        hello --push public.asc                                     | is not a directory
        hello --push cache --until concretize                       | --push needs a build
        --pr 1 --push cache                                         | a stranger's code
        --pr 1 --build-cache source                                 | see no build cache
        hello --push cache --signing-key packages/secret.asc        | where recipes could read it
        hello --push . --signing-key secret.asc                     | is inside the build cache
        hello --push cache --signing-key secret.asc                 | cannot sign with
        hello --build-cache source                                  | has no key
        hello --build-cache source --build-cache-key secret.asc     | holds a secret key
        hello --build-cache source --build-cache-key source/hello.c | holds no public key
        hello --build-cache oci://localhost/cache                   | signatures are checked only
        hello --build-cache http://127.0.0.1:9 --build-cache-key public.asc | the network is none
        --env source                                                | has no spack.yaml and no spack.lock
        --env source hello                                          | cannot be used with";
    for (line, expected) in table.lines().filter_map(|it| it.split_once(" | ")) {
        let words: Vec<_> = ["verify"]
            .into_iter()
            .chain(line.split_whitespace())
            .collect();
        lab.exec(&words).exits(1).says(expected);
    }
    let refused = lab.exec(&["prove", "hello", "--build-cache", "source"]);
    refused
        .exits(1)
        .says("a proof builds every node from source");
    assert!(!lab.path("cache").exists());

    let on_host = Lab::replayed_on_host("pass");
    let refused = on_host
        .exec(&["verify", "hello", "--push", "cache"])
        .exits(1);
    refused.says("--push needs containers");
}
