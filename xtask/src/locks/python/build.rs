//! What one pin is built for, by its label, its name and its index.

use archfit::binary::gpu_libraries::{is_cuda, is_cuda_wheel};
use pep508_rs::pep440_rs::Version;

use super::flavour::{Flavour, Label};
use super::pin::Pin;
use crate::locks::Manager;
use crate::platform::System;

/// An index of one flavour has its own builds of these, which `==2.8.0` takes with any label.
const BUILT_BY_INDEX: [&str; 5] =
    ["torch", "torchaudio", "torchvision", "xformers", "llama-cpp-python"];
/// They can use a GPU, though neither their name nor their version says so.
const GPU_BY_DEFAULT: [&str; 7] =
    ["catboost", "ctranslate2", "llama-cpp-python", "tensorflow", "torch", "vllm", "xgboost"];
/// From CUDA 13 their names have no `-cu12`, and their versions are the toolkit's.
const TOOLKIT_PARTS: [&str; 4] =
    ["cuda-version", "nvidia-cublas", "nvidia-cuda-", "nvidia-nvjitlink"];

/// A pin, and what it is built for.
pub(super) struct Build<'a> {
    pub pin: &'a Pin,
    pub label: Option<Label>,
    /// Whether only an index that the file offers to every package gives it that label.
    pub is_by_offer: bool,
}

impl<'a> Build<'a> {
    pub fn of(pin: &'a Pin, offered: Option<Label>) -> Self {
        let version = pin.version.as_deref().unwrap_or_default();
        let own = Label::of(version.split_once('+').map_or(&pin.build, |(_, local)| local));
        // `nvidia-cuda-nvrtc` and `cuda-python` say nothing more with that word than their kind.
        let named =
            || Label::of(&pin.name).filter(|it| it.flavour != Flavour::Cuda || it.major.is_some());
        let indexed =
            || if BUILT_BY_INDEX.contains(&&*pin.name) { pin.index.or(offered) } else { None };
        let major = version.split('.').next().and_then(|major| major.parse().ok());
        let is_toolkit = TOOLKIT_PARTS.iter().any(|start| pin.name.starts_with(start))
            && (major >= Some(13) || pin.manager == Manager::Conda);
        let numbered = is_toolkit.then_some(Label { flavour: Flavour::Cuda, major });
        let is_by_offer = own.is_none() && pin.index.is_none() && indexed().is_some();
        Self { pin, label: own.or_else(named).or_else(indexed).or(numbered), is_by_offer }
    }

    pub fn flavour(&self) -> Option<Flavour> {
        self.label.map(|label| label.flavour)
    }

    pub fn is_named_for_cuda(&self) -> bool {
        let Pin { name, build, version, manager, .. } = self.pin;
        is_cuda_wheel(name, version.as_deref().unwrap_or_default())
            || *manager == Manager::Conda && (is_cuda(name) || is_cuda(build))
    }

    /// Whether it is one of NVIDIA's libraries, which do nothing until another package calls them.
    pub fn is_library(&self) -> bool {
        ["nvidia-c", "nvidia-n", "cuda-"].iter().any(|start| self.pin.name.starts_with(start))
    }

    pub fn uses_gpu(&self) -> bool {
        let is_capable =
            self.pin.manager == Manager::Python && GPU_BY_DEFAULT.contains(&&*self.pin.name);
        match self.flavour() {
            _ if self.is_library() => false,
            Some(flavour) => flavour != Flavour::Cpu,
            None => is_capable || self.is_named_for_cuda() || self.cuda_extra().is_some(),
        }
    }

    /// An extra is judged as the end of a wheel's name, as in `onnxruntime-gpu`.
    pub fn cuda_extra(&self) -> Option<&String> {
        self.pin.extras.iter().find(|extra| is_cuda_wheel(&format!("with-{extra}"), ""))
    }

    /// Whether the default index's wheel is a CUDA build.
    pub fn is_cuda_by_default(&self, target: System) -> bool {
        let version = self.pin.version.as_ref().and_then(|version| version.parse::<Version>().ok());
        let is_plain = self.pin.manager == Manager::Python
            && self.label.is_none()
            && version.as_ref().is_none_or(|version| !version.is_local());
        is_plain
            && match &*self.pin.name {
                "torch" => target == System::AMD64 || version >= Some(Version::new([2, 11])),
                "xgboost" => target == System::AMD64,
                _ => false,
            }
    }

    /// `onnxruntime` for `onnxruntime-gpu`.
    pub fn stem(&self) -> &str {
        let is_flavour =
            |word: &str| ["gpu", "openvino"].contains(&word) || Label::of(word).is_some();
        let name = &self.pin.name;
        let mut ends = name.match_indices('-').map(|(end, _)| end);
        let end = ends.find(|&end| name[end + 1..].split('-').next().is_some_and(is_flavour));
        &name[..end.unwrap_or(name.len())]
    }
}
