//! Releases of the engines, as wheels in the cache.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{folder, lock, pip, python, report};
use crate::cleanup::Scratch;
use crate::limits;
use crate::sampler::cache;
use crate::tree::{file_name, read_limited};

/// Only a wheel's sources are read, so that of any platform will do. These are the ones that releases have had.
const PLATFORMS: [&str; 6] = ["2_24", "2_28", "2_31", "2_34", "2_35", "2_39"];

/// The wheel of a release. One that is in the cache takes no network. `python` lends its pip if need be.
pub fn fetch(project: &str, version: &str, python: &Path) -> Result<PathBuf> {
    let version = version.trim().trim_start_matches('v');
    ensure!(
        version.starts_with(|c: char| c.is_ascii_digit())
            && version.chars().all(|c| c.is_ascii_alphanumeric() || ".+".contains(c)),
        "`{version}` is not one release of {project}; give a version such as 0.7.8"
    );
    if let Some(wheel) = cache::packed("wheels").and_then(|packed| find(&packed, project, version)) {
        return Ok(wheel);
    }
    let wheels = folder("wheels")?;
    if let Some(wheel) = find(&wheels, project, version) {
        return Ok(wheel);
    }
    let _lock = lock(&wheels.join(format!("{project}-{}", canonical(version))))?;
    if let Some(wheel) = find(&wheels, project, version) {
        return Ok(wheel);
    }
    report(&format!("Fetching {project} {version} into {}", wheels.display()));
    download(project, version, &python::find().unwrap_or(python.to_owned()), &wheels)
        .with_context(|| format!("cannot fetch {project} {version}"))
}

fn download(project: &str, version: &str, python: &Path, wheels: &Path) -> Result<PathBuf> {
    let scratch = Scratch::inside(wheels)?;
    let own = [format!("{project}=={version}"), format!("--dest={}", scratch.path().display())];
    let platforms = PLATFORMS.map(|glibc| format!("--platform=manylinux_{glibc}_x86_64"));
    let mut arguments =
        vec!["download", "--no-deps", "--python-version=3.12", "--platform=manylinux2014_x86_64"];
    arguments.extend(platforms.iter().chain(&own).map(String::as_str));
    pip::run(python, &arguments, &scratch, |_| {})?;
    let fetched =
        find(scratch.path(), project, version).context("pip downloaded no valid wheel of that release")?;
    // Renamed into place, so that the cache holds all of it or none.
    let wheel = wheels.join(file_name(&fetched));
    fs::rename(&fetched, &wheel)?;
    Ok(wheel)
}

/// A wheel that was cut short is passed over, and so is fetched again.
fn find(folder: &Path, project: &str, version: &str) -> Option<PathBuf> {
    let is_wanted = |path: &PathBuf| {
        let name = file_name(path);
        let mut parts = name.split('-');
        name.ends_with(".whl")
            && parts.next().is_some_and(|name| same_project(name, project))
            && parts.next().is_some_and(|found| canonical(found) == canonical(version))
            && open(path).is_ok()
    };
    folder.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path())).filter(is_wanted).min()
}

/// As pip compares them: 0.35 is 0.35.0.
fn canonical(version: &str) -> String {
    let version = version.to_lowercase();
    let end = version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len());
    let (release, suffix) = version.split_at(end);
    format!("{}{suffix}", release.trim_end_matches('.').trim_end_matches(".0"))
}

fn same_project(one: &str, other: &str) -> bool {
    one.replace('-', "_").eq_ignore_ascii_case(&other.replace('-', "_"))
}

fn open(wheel: &Path) -> Result<zip::ZipArchive<BufReader<File>>> {
    Ok(zip::ZipArchive::new(BufReader::new(File::open(wheel)?))?)
}

/// The one release of `dependency` that a package requires, if it names one. `package` is a wheel, the root of a
/// source tree, or the package's folder in either a source tree or site-packages.
pub fn pinned(package: &Path, dependency: &str) -> Result<Option<String>> {
    let texts = match package.is_dir() {
        true => {
            requirement_files(package).iter().map(|file| read_limited(file, limits::SOURCE_BYTES)).collect()
        }
        false if package.extension().is_some_and(|extension| extension == "whl") => metadata(package),
        false => Ok(Vec::new()),
    };
    let texts = texts.with_context(|| format!("cannot read what {} requires", package.display()))?;
    Ok(texts
        .iter()
        .find_map(|text| String::from_utf8_lossy(text).lines().find_map(|line| pin(line, dependency))))
}

fn metadata(wheel: &Path) -> Result<Vec<Vec<u8>>> {
    let mut archive = open(wheel)?;
    let mut texts = Vec::new();
    for index in 0..archive.len() {
        if archive.by_index_raw(index)?.name_raw().ends_with(b".dist-info/METADATA") {
            archive.by_index(index)?.take(limits::SOURCE_BYTES).read_to_end(texts.push_mut(Vec::new()))?;
        }
    }
    Ok(texts)
}

fn requirement_files(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.canonicalize().unwrap_or(folder.to_owned());
    let is_package = folder.join("__init__.py").is_file();
    let root = folder.parent().filter(|_| is_package).unwrap_or(&folder);
    let prefix = if is_package { format!("{}-", file_name(&folder)) } else { String::new() };
    let entries = root.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let records = entries.filter(|path| {
        path.extension().is_some_and(|extension| extension == "dist-info")
            && file_name(path).starts_with(&prefix)
    });
    let files =
        [root.join("requirements/cuda.txt")].into_iter().chain(records.map(|path| path.join("METADATA")));
    files.filter(|file| file.is_file()).collect()
}

/// Of a line of a requirements file, or of a wheel's metadata.
fn pin(line: &str, dependency: &str) -> Option<String> {
    let (project, rest) =
        line.trim_start_matches("Requires-Dist:").split([';', '#']).next()?.split_once("==")?;
    let project = project.split(['[', '(']).next()?.trim();
    same_project(project, dependency).then(|| rest.trim().trim_end_matches(')').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_pip_does() {
        assert_eq!(canonical("0.35"), canonical("0.35.0"));
        assert_eq!(canonical("0.7.post1"), canonical("0.7.0.post1"));
        assert_ne!(canonical("0.7.0"), canonical("0.7.0.post1"));
        assert_ne!(canonical("0.30"), canonical("0.3"));
    }

    #[test]
    fn a_pin_is_read_in_each_of_its_forms() {
        let pin = |line| pin(line, "flashinfer-python");
        for line in [
            "Requires-Dist: flashinfer-python==0.7.6.post1",
            "Requires-Dist: flashinfer_python (==0.7.6.post1) ; platform_system == 'Linux'",
            "flashinfer-python[cu13] == 0.7.6.post1  # with the image",
        ] {
            assert_eq!(pin(line).as_deref(), Some("0.7.6.post1"), "{line}");
        }
        for line in
            ["flashinfer-cubin==0.7.6", "# flashinfer-python==0.7.6", "flashinfer-python; extra == 'x'"]
        {
            assert_eq!(pin(line), None, "{line}");
        }
    }
}
