//! Encoding a camera's frames with the program `ffmpeg`, which is run without a shell.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread::JoinHandle;

use yuv::{
    YuvChromaSubsampling, YuvConversionMode, YuvPlanarImageMut, YuvRange, YuvStandardMatrix,
};

use crate::error::{Error, Result};
use crate::export::dataset::image::Geometry;
use crate::export::dataset::output::{Output, OutputFile};

const PROGRAM: &str = "ffmpeg";
/// How much of what it prints an error keeps.
const MOST_PRINTED: u64 = 2048;
pub(super) const PIXEL_FORMAT: &str = "yuv420p";

pub(super) struct Encoder {
    name: &'static str,
    pub(super) codec: &'static str,
    options: &'static str,
    least_side: usize,
    needs_even_sides: bool,
    most_fps: u64,
}

/// The best first. That is LeRobot's own, with its settings, but not every build of ffmpeg has it.
const ENCODERS: [Encoder; 3] = [
    Encoder {
        name: "libsvtav1",
        codec: "av1",
        options: "-crf 30 -preset 12 -svtav1-params lp=2",
        least_side: 64,
        needs_even_sides: true,
        most_fps: 240,
    },
    Encoder {
        name: "libaom-av1",
        codec: "av1",
        options: "-crf 30 -b:v 0 -usage realtime -cpu-used 8 -threads 2",
        least_side: 1,
        needs_even_sides: false,
        most_fps: u64::MAX,
    },
    Encoder {
        name: "libx264",
        codec: "h264",
        options: "-crf 23 -preset veryfast -bf 0 -threads 2",
        least_side: 2,
        needs_even_sides: true,
        most_fps: u64::MAX,
    },
];

fn failure(kind: io::ErrorKind, cause: String) -> Error {
    Error::io(PROGRAM, io::Error::new(kind, cause))
}

impl Encoder {
    /// Those that the installed ffmpeg has.
    pub(super) fn installed() -> Result<Vec<&'static Self>> {
        let listing = Command::new(PROGRAM).args(["-hide_banner", "-encoders"]).output();
        let listing = listing.map_err(|error| {
            let cause =
                format!("cameras need this program, so install it or leave them out ({error})");
            failure(error.kind(), cause)
        })?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let names =
            Vec::from_iter(listing.lines().filter_map(|line| line.split_whitespace().nth(1)));
        Ok(ENCODERS.iter().filter(|encoder| names.contains(&encoder.name)).collect())
    }

    pub(super) fn choose(
        installed: &[&'static Self],
        frame: Geometry,
        fps: u64,
    ) -> Result<&'static Self> {
        let suits = |encoder: &&Self| {
            let fits = |side: usize| {
                side >= encoder.least_side && (side.is_multiple_of(2) || !encoder.needs_even_sides)
            };
            fits(frame.width) && fits(frame.height) && fps <= encoder.most_fps
        };
        installed.iter().copied().find(suits).ok_or_else(|| {
            let cause = format!("it has no encoder for {frame}; install a build with libaom-av1");
            failure(io::ErrorKind::Unsupported, cause)
        })
    }
}

/// A video that is being written. Dropping it ends the program.
pub(super) struct Video {
    child: Child,
    printed: Option<JoinHandle<String>>,
    file: OutputFile,
    frame: YuvPlanarImageMut<'static, u8>,
}

impl Video {
    pub(super) fn new(
        (output, name): (&Output, &str),
        encoder: &Encoder,
        Geometry { width, height, .. }: Geometry,
        fps: u64,
    ) -> Result<Self> {
        let (file, mut target) = (output.create(name)?, OsString::from("file:"));
        target.push(output.path_for_now(name));
        let Encoder { name, options, .. } = encoder;
        // LeRobot seeks to each row, which a key frame every 2 makes quick. Without `-xerror`, a full
        // disk would be no failure.
        let arguments = format!(
            "-v error -xerror -y -f rawvideo -pix_fmt {PIXEL_FORMAT} -s {width}x{height} -framerate {fps} -i pipe:0 \
             -c:v {name} {options} -g 2 -f mp4"
        );
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split(' ')).arg(target).env("SVT_LOG", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let child = command.spawn().map_err(|error| Error::io(PROGRAM, error))?;
        let frame =
            YuvPlanarImageMut::alloc(width as u32, height as u32, YuvChromaSubsampling::Yuv420);
        let mut video = Self { child, printed: None, file, frame };
        let errors = video.child.stderr.take();
        let read = move || {
            let mut printed = Vec::new();
            if let Some(mut errors) = errors {
                let _ = errors.by_ref().take(MOST_PRINTED).read_to_end(&mut printed);
                let _ = io::copy(&mut errors, &mut io::sink());
            }
            String::from_utf8_lossy(&printed).trim().replace('\n', "; ")
        };
        let printed = std::thread::Builder::new().spawn(read);
        video.printed = Some(printed.map_err(|error| Error::io(PROGRAM, error))?);
        Ok(video)
    }

    pub(super) fn write(&mut self, rgb: &[u8]) -> Result<()> {
        // This is how ffmpeg converts, and how decoders read a video that does not say, but faster.
        let (frame, range, matrix) = (&mut self.frame, YuvRange::Limited, YuvStandardMatrix::Bt601);
        yuv::rgb_to_yuv420(frame, rgb, 3 * frame.width, range, matrix, YuvConversionMode::Balanced)
            .map_err(|error| Error::io(&self.file.path, io::Error::other(error)))?;
        let planes = [&frame.y_plane, &frame.u_plane, &frame.v_plane];
        let write =
            |pipe: &mut ChildStdin| planes.iter().try_for_each(|it| pipe.write_all(it.borrow()));
        let written = self.child.stdin.iter_mut().try_for_each(write);
        written.map_err(|error| self.wait().err().unwrap_or_else(|| Error::io(PROGRAM, error)))
    }

    /// Lets it encode the last frames while the caller goes on.
    pub(super) fn end(&mut self) {
        self.child.stdin = None;
    }

    fn wait(&mut self) -> Result<()> {
        let status = self.child.wait().map_err(|error| Error::io(PROGRAM, error))?;
        if status.success() {
            return Ok(());
        }
        let printed = self.printed.take().and_then(|thread| thread.join().ok()).unwrap_or_default();
        let cause = format!("{PROGRAM} failed ({status}): {printed}");
        Err(Error::io(&self.file.path, io::Error::other(cause)))
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.wait()?;
        self.file.sync()
    }
}

impl Drop for Video {
    fn drop(&mut self) {
        // It has mostly ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
